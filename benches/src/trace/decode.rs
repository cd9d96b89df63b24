//! From a file's bytes to UTF-8 text: decompression, then transcoding.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use ruzstd::decoding::errors::{FrameDecoderError, ReadFrameHeaderError};
use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};

use super::Fault;

/// The first `bytes` of `source`, and a reader of the whole.
pub(super) fn peek(mut source: impl Read, bytes: usize) -> io::Result<(Vec<u8>, impl Read)> {
    let mut head = Vec::new();
    source.by_ref().take(bytes as u64).read_to_end(&mut head)?;
    Ok((head.clone(), Cursor::new(head).chain(source)))
}

pub(super) fn unpacked<'a>(source: impl Read + 'a) -> Result<Box<dyn Read + 'a>, Fault> {
    let (magic, source) = peek(source, 6).map_err(Fault::unreadable)?;
    let unsupported = |kind| {
        let cause = format!("it is {kind}; give it unpacked, or compressed with gzip or zstd");
        Err(Fault::whole(cause))
    };
    Ok(match magic[..] {
        [0x1f, 0x8b, 8, ..] => Box::new(Unpacking("gzip", MultiGzDecoder::new(source))),
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            Box::new(Unpacking("zstd", Zstd::new(BufReader::new(source))))
        }
        [0xfd, b'7', b'z', b'X', b'Z', 0] => return unsupported("compressed with xz"),
        [b'B', b'Z', b'h', b'1'..=b'9', b'1', b'A'] => return unsupported("compressed with bzip2"),
        [b'P', b'K', 3, 4, ..] => return unsupported("a zip archive or a spreadsheet"),
        _ => Box::new(source),
    })
}

pub(super) fn text(bytes: impl Read) -> impl BufRead {
    let text = DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(bytes);
    BufReader::with_capacity(1 << 16, text)
}

/// Names the compression in a decoder's errors.
struct Unpacking<R>(&'static str, R);

impl<R: Read> Read for Unpacking<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.1
            .read(buffer)
            .map_err(|error| match error.raw_os_error() {
                Some(_) => error,
                None => io::Error::other(format!(
                    "the {} data is damaged or cut short ({error})",
                    self.0
                )),
            })
    }
}

/// Decodes every frame of a zstd stream and verifies its checksum. ruzstd's own reader stops
/// silently after the first frame, and verifies nothing.
struct Zstd<R> {
    source: R,
    frame: FrameDecoder,
    in_frame: bool,
}

impl<R: BufRead> Zstd<R> {
    fn new(source: R) -> Self {
        Self {
            source,
            frame: FrameDecoder::new(),
            in_frame: false,
        }
    }

    fn begin_frame(&mut self) -> io::Result<()> {
        match self.frame.reset(&mut self.source) {
            Ok(()) => self.in_frame = true,
            Err(FrameDecoderError::ReadFrameHeaderError(ReadFrameHeaderError::SkipFrame {
                length,
                ..
            })) => {
                let length = u64::from(length);
                if io::copy(&mut self.source.by_ref().take(length), &mut io::sink())? < length {
                    return Err(io::ErrorKind::UnexpectedEof.into());
                }
            }
            Err(error) => return Err(io::Error::other(error)),
        }
        Ok(())
    }

    fn end_frame(&mut self) -> io::Result<()> {
        self.in_frame = false;
        match self.frame.get_checksum_from_data() {
            Some(stored) if Some(stored) != self.frame.get_calculated_checksum() => {
                Err(io::Error::other("wrong checksum"))
            }
            _ => Ok(()),
        }
    }
}

impl<R: BufRead> Read for Zstd<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            if !self.in_frame {
                if self.source.fill_buf()?.is_empty() {
                    return Ok(0);
                }
                self.begin_frame()?;
            } else if self.frame.can_collect() > 0 {
                return self.frame.read(buffer);
            } else if self.frame.is_finished() {
                self.end_frame()?;
            } else {
                let one_block = BlockDecodingStrategy::UptoBlocks(1);
                self.frame
                    .decode_blocks(&mut self.source, one_block)
                    .map_err(io::Error::other)?;
            }
        }
    }
}
