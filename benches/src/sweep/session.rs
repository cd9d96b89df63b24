//! Carries out a plan, and saves the results as they come.

use std::time::{Duration, Instant};

use super::cases::{Family, Site, Subject};
use super::plan::{Pass, Plan};
use super::progress::Progress;
use super::results::{self, Memory, Results};
use super::stop::Reason;
use crate::memory::Meter;
use crate::report::{Output, Report};
use crate::rounds::{Length, Options, Race};
use crate::{subjects, table};

/// Files are saved at most this often, and for at most a tenth of the time.
const SAVE_INTERVAL: Duration = Duration::from_secs(1);

/// A family, and what is known of it so far.
struct Record<'a> {
    family: &'a Family,
    memory: Memory<'a>,
    /// Contenders that could not be built. They stay out, so that rounds still pair up.
    left_out: Vec<usize>,
    cases: Vec<Results<'a>>,
}

/// Each contender that has been built, with its index in the family.
type Lineup = Vec<(usize, Box<dyn Subject>)>;

pub struct Session<'a> {
    plan: &'a Plan,
    site: Site<'a>,
    turn: Duration,
    output: &'a Output,
    /// Everything but the results.
    frame: Report,
    records: Vec<Record<'a>>,
    progress: Progress,
    /// Each race has keys of its own, or a cache would have seen them all before.
    races: u64,
    next_save: Instant,
    has_failed_to_save: bool,
}

impl<'a> Session<'a> {
    pub fn new(
        families: &'a [Family],
        plan: &'a Plan,
        site: Site<'a>,
        turn: Duration,
        output: &'a Output,
        frame: Report,
    ) -> Self {
        let record = |family: &'a Family| Record {
            family,
            memory: Memory::new(),
            left_out: Vec::new(),
            cases: (family.cases.iter())
                .map(|case| Results::new(case, &family.contenders, plan))
                .collect(),
        };
        Self {
            plan,
            site,
            turn,
            output,
            frame,
            records: families.iter().map(record).collect(),
            progress: Progress::new(super::contenders(families) * plan.rounds()),
            races: 0,
            next_save: Instant::now(),
            has_failed_to_save: false,
        }
    }

    /// Goes through every pass, unless there is a reason to stop.
    pub fn run(&mut self) -> Result<(), Reason> {
        let passes = &self.plan.passes;
        for (nth, pass) in passes.iter().enumerate() {
            let stage = format!("pass {}/{}", nth + 1, passes.len());
            (0..self.records.len()).try_for_each(|family| self.visit(family, pass, &stage))?;
        }
        Ok(())
    }

    fn visit(&mut self, family: usize, pass: &Pass, stage: &str) -> Result<(), Reason> {
        let mut lineup = None;
        for (at, case) in self.records[family].family.cases.iter().enumerate() {
            self.progress.begin(&format!("{stage}  {}", case.name));
            let lineup = match &lineup {
                Some(lineup) => lineup,
                None => lineup.insert(self.build(family)?),
            };
            for &point in &pass.points {
                self.race(family, at, point, pass.rounds, lineup)?;
                self.save();
            }
        }
        Ok(())
    }

    fn build(&mut self, family: usize) -> Result<Lineup, Reason> {
        let (record, mut lineup) = (&mut self.records[family], Lineup::new());
        for (index, contender) in record.family.contenders.iter().enumerate() {
            if record.left_out.contains(&index) {
                continue;
            }
            self.progress.show(&format!("filling {}", contender.name));
            subjects::collect_garbage();
            let meter = Meter::start();
            let built = (contender.build)(&self.site);
            // If so, the subject may be half full.
            self.site.stop.reason().map_or(Ok(()), Err)?;
            match built {
                Ok(subject) => {
                    let bytes = meter.bytes();
                    record.memory.entry(&contender.name).or_insert(bytes);
                    lineup.push((index, subject));
                }
                Err(error) => {
                    let note = format!("{} is left out: {error}.", contender.name);
                    self.progress.warn(&note);
                    self.frame.notes.push(note);
                    record.left_out.push(index);
                }
            }
        }
        Ok(lineup)
    }

    /// Times one case at one point, and keeps the rounds that every contender finished.
    fn race(
        &mut self,
        family: usize,
        case: usize,
        point: usize,
        rounds: usize,
        lineup: &Lineup,
    ) -> Result<(), Reason> {
        let Record { family, cases, .. } = &mut self.records[family];
        let (cells, case) = (&mut cases[case].cells[point], &family.cases[case]);
        let point = &self.plan.points[point];
        let threads = table::counted(point.threads, "thread");
        (self.progress).show(&format!("{threads}, {}", point.pinnings[0]));
        if lineup.is_empty() {
            return Ok(());
        }
        self.races += 1;
        let (seed, stop) = (self.races, self.site.stop);

        let mut race = Race::new(point.threads, &Options::default());
        race.cpus(&point.cpus).rounds(rounds);
        race.length(Length::Time(self.turn));
        for (index, subject) in lineup {
            let (name, latencies) = (&family.contenders[*index].name, &cells[*index].latencies);
            race.add_sampled(name, latencies, move |thread| {
                case.batch(&**subject, thread, seed)
            });
        }
        let outcome = race.run_while(|| stop.reason().is_none());
        drop(race);

        let mut finished = 0;
        for (index, _) in lineup {
            let rates = outcome.rates(&family.contenders[*index].name);
            cells[*index].rates.extend(rates);
            finished = rates.len();
        }
        self.progress.advance(finished * family.contenders.len());
        (stop.reason().filter(|_| finished < rounds)).map_or(Ok(()), Err)
    }

    /// A failure is reported and the sweep goes on, since the tables can still be printed.
    fn save(&mut self) {
        let began = Instant::now();
        if began < self.next_save || (self.output.json.is_none() && self.output.html.is_none()) {
            return;
        }
        let report = self.report(Some("it was saved during the run"));
        if let Err(error) = self.output.save(&report)
            && !std::mem::replace(&mut self.has_failed_to_save, true)
        {
            self.progress.warn(&error.to_string());
        }
        self.next_save = Instant::now() + SAVE_INTERVAL.max(10 * began.elapsed());
    }

    /// Takes down the progress bar, and returns the last report.
    pub fn finish(self, stopped: Option<Reason>) -> Report {
        let report = self.report(stopped.map(|reason| reason.to_string()).as_deref());
        self.progress.clear();
        report
    }

    fn report(&self, unfinished: Option<&str>) -> Report {
        let (mut report, mut missing) = (self.frame.clone(), Vec::new());
        let mut summary = results::summary(self.plan);
        for record in &self.records {
            for results in &record.cases {
                results.summarise(self.plan, &mut summary);
                match results.section(self.plan, &record.memory) {
                    section if section.is_empty() => missing.push(results.case.name),
                    section => report.sections.push(section),
                }
            }
        }
        report.sections.push(summary);
        report.unfinished = unfinished.map(|why| {
            let done = table::percent(self.progress.share());
            let missing = match missing.join(", ") {
                names if names.is_empty() => names,
                names => format!(" There are no results for {names}."),
            };
            format!("{why}, after {done} of the rounds.{missing}")
        });
        report
    }
}
