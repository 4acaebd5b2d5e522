//! The verb `suggest`.

use std::ops::ControlFlow;
use std::path::PathBuf;

use indicatif::{ProgressBar, ProgressFinish};
use serde_json::json;

use super::arguments::{self, LogArguments, ReportArguments};
use super::budget::Budget;
use super::report::{Report, clients};
use super::simulator::{Decision, Simulator};
use super::spool::Spool;
use super::tally::Tally;
use super::{definition, search};
use crate::failure::{Exit, Result};
use crate::output::{Output, count};

const EXAMPLES: &str = "\
Examples:
  paceline suggest access.log --refuse 0.1%
  paceline suggest access.log.*.gz --refuse 0% --per 1s --policy token-bucket
  paceline suggest requests.csv --refuse 1% --key customer --save api.json";

/// How many lower limits in a row must fail, where a lower one can refuse less.
const PATIENCE: u64 = 64;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Suggest {
    /// The most that the limit may refuse, as a percentage of all requests
    #[arg(long, value_name = "PERCENT", value_parser = Budget::parse)]
    refuse: Budget,
    /// The limit's period
    #[arg(long, value_name = "PERIOD", default_value = "1m")]
    per: String,
    /// A policy, such as token-bucket or sliding-log, in place of the
    /// middleware's fixed window that opens at a client's first request
    #[arg(long, verbatim_doc_comment)]
    policy: Option<String>,
    /// Also write the definition to this file, for --limiter or fromDefinition
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    #[command(flatten)]
    report: ReportArguments,
    #[command(flatten)]
    log: LogArguments,
}

impl Suggest {
    pub fn run(self, output: Output) -> Result<()> {
        let sample = self.simulator(1)?;
        self.log.check_output(self.report.html.as_deref(), self.save.as_deref())?;
        self.log.check_output(self.save.as_deref(), None)?;
        let mut spool = Spool::new()?;
        let log = self.log.read(sample.columns(), |time, fields| spool.add(time, fields))?;
        let allowed = self.refuse.of(log.requests);

        // With equal costs an exact policy admits all that it can, so a higher limit never refuses more.
        // A simple policy need not be exact: the sliding counter estimates.
        let is_simple =
            paceline::Kind::SIMPLE.iter().any(|kind| sample.definition["policy"] == kind.as_str());
        let is_monotonic = self.log.cost.is_empty() && !is_simple;
        let limit = self.search(&mut spool, allowed, if is_monotonic { 0 } else { PATIENCE })?;

        let (mut simulator, mut tally) = (self.simulator(limit)?, Tally::default());
        spool.replay(|time, fields| {
            tally.add(time, fields, simulator.ask(time, fields)?);
            Ok(ControlFlow::Continue(()))
        })?;
        let report = Report::new(&simulator, tally, log, self.report.top);
        self.report.write_page(&report)?;
        let definition = &simulator.definition;
        self.save.iter().try_for_each(|path| arguments::write(path, &format!("{definition:#}\n")))?;

        let mut json = report.json();
        (json["limit"], json["per"], json["budget"]) =
            (json!(limit), definition["per"].clone(), json!(allowed));
        output.print(&json, || {
            format!(
                "The tightest limit that refuses at most {}% ({} of the requests) is {limit}/{}, going by {}.\n\n{}\n\nIts definition:\n{definition}",
                self.refuse.percent(),
                count(allowed),
                definition["per"].as_str().unwrap_or_default(),
clients(report.tally.seen.count()),
                report.text().trim_end(),
            )
        })
    }

    fn simulator(&self, limit: u64) -> Result<Simulator> {
        let definition = definition::for_each_client(&limit.to_string(), &self.per, self.policy.as_deref());
        Simulator::new(&definition, &self.log.key, &self.log.cost)
    }

    fn search(&self, spool: &mut Spool, allowed: u64, patience: u64) -> Result<u64> {
        let progress = ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear);
        let limit = search::lowest(patience, |limit| {
            progress.set_message(format!("Trying {limit}"));
            let (mut simulator, mut refused) = (self.simulator(limit)?, 0);
            spool.replay(|time, fields| {
                refused += u64::from(matches!(simulator.ask(time, fields)?, Decision::Refused { .. }));
                Ok(if refused > allowed { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
            })
        })?;
        limit.ok_or_else(|| {
            Exit::NotFound.because(format!(
                "no limit of this policy refuses {}% or less. Allow more, or try another --policy or a shorter --per",
                self.refuse.percent()
            ))
        })
    }
}
