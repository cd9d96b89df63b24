use arbitrary::{Arbitrary, Result, Unstructured};

/// An input, read as settings and then as many steps as there are bytes for.
///
/// A `Vec`'s own decoding would end the list at each step with even odds.
#[derive(Debug)]
pub struct Script<Setup, Step> {
    /// How the structure is built.
    pub setup: Setup,
    /// What is done to it.
    pub steps: Vec<Step>,
}

impl<'a, Setup: Arbitrary<'a>, Step: Arbitrary<'a>> Arbitrary<'a> for Script<Setup, Step> {
    fn arbitrary(bytes: &mut Unstructured<'a>) -> Result<Self> {
        let (setup, mut steps) = (bytes.arbitrary()?, Vec::new());
        while !bytes.is_empty() {
            steps.push(bytes.arbitrary()?);
        }
        Ok(Self { setup, steps })
    }
}

/// The item that `choice` selects, if there is any.
pub fn pick<T>(items: &[T], choice: u8) -> Option<&T> {
    items.get(usize::from(choice).checked_rem(items.len())?)
}

/// Removes the item that `choice` selects, if there is any.
pub fn take<T>(items: &mut Vec<T>, choice: u8) -> Option<T> {
    Some(items.remove(usize::from(choice).checked_rem(items.len())?))
}

/// A count that is as likely to have one digit as five.
pub fn skewed(choice: u16) -> usize {
    usize::from(choice >> (choice % 16))
}
