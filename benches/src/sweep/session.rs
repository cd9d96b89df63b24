//! Carries out a schedule, and saves the results as they come.

use std::time::{Duration, Instant};

use super::case::{Family, Site, Study, Subject, Suite};
use super::heat::Heat;
use super::plan::Plan;
use super::progress::Progress;
use super::results::{Memory, Results};
use super::schedule::Schedule;
use super::stop::Reason;
use super::{listing, verdict};
use crate::memory::Meter;
use crate::report::{Output, Report, Section};
use crate::rounds::{Length, Race};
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
type Lineup = Vec<(usize, Subject)>;

pub struct Session<'a> {
    schedule: &'a Schedule,
    site: Site<'a>,
    output: &'a Output,
    /// Everything but the results.
    frame: Report,
    records: Vec<Record<'a>>,
    studies: &'a [Study],
    /// The table of each study that has run, unless it failed.
    studied: Vec<Option<Section>>,
    progress: Progress,
    heats: u64,
    next_save: Instant,
    has_failed_to_save: bool,
}

impl<'a> Session<'a> {
    pub fn new(
        suite: &'a Suite,
        schedule: &'a Schedule,
        site: Site<'a>,
        output: &'a Output,
        frame: Report,
    ) -> Self {
        let record = |(family, plans): (&'a Family, &'a Vec<Plan>)| Record {
            family,
            memory: Memory::new(),
            left_out: Vec::new(),
            cases: (family.cases.iter().zip(plans))
                .map(|(case, plan)| Results::new(case, &family.contenders, plan))
                .collect(),
        };
        let families = suite.families.iter().zip(&schedule.plans);
        Self {
            schedule,
            site,
            output,
            frame,
            records: families.map(record).collect(),
            studies: &suite.studies,
            studied: Vec::new(),
            progress: Progress::new(schedule.turns + suite.studies.len()),
            heats: 0,
            next_save: Instant::now(),
            has_failed_to_save: false,
        }
    }

    /// Runs the studies and goes through every pass, unless there is a reason to stop.
    pub fn run(&mut self) -> Result<(), Reason> {
        // These come first, while the heap has no free memory to hide growth in.
        self.studies.iter().try_for_each(|it| self.study(it))?;
        let plans = self.schedule.plans.iter().flatten();
        let passes = plans.map(|plan| plan.passes.len()).max().unwrap_or(0);
        let mut built = None;
        for is_synthetic in [false, true] {
            for pass in 0..passes {
                let stage = format!("pass {}/{passes}", pass + 1);
                for family in 0..self.records.len() {
                    if self.records[family].family.topology.is_some() == is_synthetic {
                        self.visit(family, pass, &stage, &mut built)?;
                    }
                }
            }
        }
        Ok(())
    }

    pub fn has_failed_study(&self) -> bool {
        self.studied.iter().any(Option::is_none)
    }

    fn study(&mut self, Study { case, run }: &Study) -> Result<(), Reason> {
        self.site.stop.reason().map_or(Ok(()), Err)?;
        self.progress.begin(&case.name);
        subjects::collect_garbage();
        let studied = run(self.site.setup, Section::new(&case.name, case.title()));
        if let Err(error) = &studied {
            self.warn(format!("{} failed: {error}.", case.name));
        }
        self.studied.push(studied.ok());
        self.progress.advance(1);
        self.save();
        Ok(())
    }

    /// `built` has the one family that exists at a time, with its index.
    fn visit(
        &mut self,
        family: usize,
        pass: usize,
        stage: &str,
        built: &mut Option<(usize, Lineup)>,
    ) -> Result<(), Reason> {
        for at in 0..self.records[family].cases.len() {
            let Results { case, plan, .. } = self.records[family].cases[at];
            let Some(pass) = plan.passes.get(pass) else {
                continue;
            };
            self.progress.begin(&format!("{stage}  {}", case.name));
            built.take_if(|(index, _)| *index != family);
            let (_, lineup) = match built {
                Some(built) => built,
                None => built.insert((family, self.build(family)?)),
            };
            for &point in &pass.points {
                self.race(family, at, point, pass.rounds, lineup)?;
                self.save();
            }
        }
        Ok(())
    }

    fn build(&mut self, at: usize) -> Result<Lineup, Reason> {
        let (family, mut lineup) = (self.records[at].family, Lineup::new());
        let threads = self.schedule.plans[at].iter().map(Plan::most_threads).max();
        let site = Site {
            threads: threads.unwrap_or(1),
            ..self.site
        };
        let _entered = (family.topology.as_ref()).map(|it| it.enter(it.nodes()[0].id()));
        for (index, contender) in family.contenders.iter().enumerate() {
            if self.records[at].left_out.contains(&index) {
                continue;
            }
            self.progress.show(&format!("filling {}", contender.name));
            subjects::collect_garbage();
            let meter = Meter::start();
            let built = (contender.build)(&site);
            // If so, the subject may be half full.
            site.stop.reason().map_or(Ok(()), Err)?;
            match built {
                Ok(subject) => {
                    if let Subject::Looping(_) = subject {
                        let (bytes, memory) = (meter.bytes(), &mut self.records[at].memory);
                        memory.entry(&contender.name).or_insert(bytes);
                    }
                    lineup.push((index, subject));
                }
                Err(error) => {
                    let (name, case) = (&contender.name, &family.cases[0].name);
                    self.warn(format!("{name} is left out of {case}: {error}."));
                    self.records[at].left_out.push(index);
                }
            }
        }
        Ok(lineup)
    }

    fn warn(&mut self, note: String) {
        self.progress.warn(&note);
        self.frame.notes.push(note);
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
        let Results {
            case, plan, cells, ..
        } = &mut cases[case];
        let (cells, point) = (&mut cells[point], &plan.points[point]);
        let threads = table::counted(point.threads, "thread");
        (self.progress).show(&format!("{threads}, {}", point.pinnings[0]));
        if lineup.is_empty() {
            return Ok(());
        }
        self.heats += 1;
        let heat = Heat {
            case,
            topology: family.topology.as_ref(),
            threads: point.threads,
            seed: self.heats,
        };

        let (mut race, stop) = (Race::new(point.threads), self.site.stop);
        race.cpus(&point.cpus).rounds(rounds);
        race.length(Length::Time(self.schedule.turn * case.stretch));
        for (index, subject) in lineup {
            let name = &family.contenders[*index].name;
            heat.enter(&mut race, name, subject, &cells[*index].latencies);
        }
        let outcome = race.run_while(|| stop.reason().is_none());
        drop(race);

        let mut finished = 0;
        for (index, _) in lineup {
            let rates = outcome.rates(&family.contenders[*index].name);
            cells[*index].rates.extend(rates);
            finished = rates.len();
        }
        (self.progress).advance(finished * family.contenders.len() * case.stretch as usize);
        (stop.reason().filter(|_| finished < rounds)).map_or(Ok(()), Err)
    }

    /// A failure is reported and the sweep goes on, since the tables can still be printed.
    fn save(&mut self) {
        let began = Instant::now();
        if began < self.next_save || self.output.is_empty() {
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
        report.sections = verdict::sections(self.records.iter().flat_map(|it| &it.cases));
        report.verdicts = report.sections.len();
        for record in &self.records {
            for results in &record.cases {
                match results.section(&record.memory) {
                    section if section.is_empty() => missing.push(results.case.name.as_str()),
                    section => report.sections.push(section),
                }
            }
        }
        (report.sections).extend(self.studied.iter().flatten().cloned());
        let waiting = &self.studies[self.studied.len()..];
        missing.extend(waiting.iter().map(|study| study.case.name.as_str()));
        if !self.records.is_empty() {
            report.sections.push(listing::points(&self.schedule.swept));
        }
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
