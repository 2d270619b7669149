//! Turning the counts that a run's processes have recorded into the results of `--coverage`,
//! `--profile` and `--report`.

mod callgrind;
mod coverage;
mod lcov;
mod listing;
mod profile;
mod totals;

use std::collections::BTreeMap;
use std::io::{self, Write};

use anyhow::{Context, Result};
use offlane_profile::{Measure, Reading};
use offlane_report::records::Records;
use offlane_report::tell;
use offlane_settings::Counted;

use self::callgrind::Profile;
use self::lcov::Coverage;
use self::totals::Totals;
use crate::launch::Launch;
use crate::result_file::{Destination, ResultFile};

/// The results that need counts.
pub(crate) struct Counting {
    coverage: Option<ResultFile<Coverage>>,
    profile: Option<ResultFile<Profile>>,
    wants_totals: bool,
    /// `None` before the run, and if nothing is wanted.
    records: Option<Records>,
}

/// What one kernel has counted at one instruction, in all processes.
struct Sample {
    /// The id of its name.
    kernel: u64,
    address: u64,
    measure: Measure,
}

/// By the id of their code object, which is zero for all code that has no source lines.
type Samples = BTreeMap<u64, Vec<Sample>>;

impl Counting {
    /// Discards what the files have from earlier runs.
    pub(crate) fn begin(
        coverage: Option<Destination>,
        profile: Option<Destination>,
        wants_totals: bool,
    ) -> Result<Self> {
        let (coverage, profile) = (ResultFile::begin(coverage)?, ResultFile::begin(profile)?);
        Ok(Self { coverage, profile, wants_totals, records: None })
    }

    /// Turns counting on in the program. If only `--report` wants counts and an outer `offlane` is
    /// already counting, the counts are left to that one.
    pub(crate) fn start(&mut self, launch: &mut Launch) -> io::Result<()> {
        let wanted = Counted { coverage: self.coverage.is_some(), profile: self.profile.is_some() };
        let wants_totals = self.wants_totals && offlane_settings::counts().is_none();
        if wanted.coverage || wanted.profile || wants_totals {
            let records = self.records.insert(Records::create(&launch.scratch().join("counts"))?);
            launch.command.env(offlane_settings::COUNTS, wanted.setting(records.path()));
        }
        Ok(())
    }

    pub(crate) fn finish(self) -> Result<()> {
        let Some(records) = &self.records else { return Ok(()) };
        let lost = "cannot read the counts back; is TMPDIR full, or did the program empty it?";
        let samples = read(records).context(lost)?;
        if self.wants_totals {
            let totals = Totals::new(records, &samples, self.profile.is_some());
            let _ = write!(io::stderr(), "{totals}");
        }
        let covered = self.coverage.map_or(Ok(()), |file| {
            let coverage = coverage::measure(records, &samples).context(lost)?;
            if coverage.files.is_empty() {
                tell(
                    "the coverage is empty: no GPU code with source lines was found; compile with -g, \
                     and for a GPU, since device processes are not counted",
                );
            }
            file.finish(coverage)
        });
        let profiled = self
            .profile
            .map_or(Ok(()), |file| file.finish(profile::measure(records, &samples).context(lost)?));
        covered.and(profiled)
    }
}

fn read(records: &Records) -> io::Result<Samples> {
    // A process that could not record something has renamed the folder.
    records.path().metadata()?;
    let mut totals = BTreeMap::<_, [u64; 4]>::new();
    for [kernel, code, address, kind, sums @ ..] in records.rows::<8>()? {
        add(totals.entry((code, address, kernel, kind)).or_default(), sums);
    }
    let mut samples = Samples::new();
    for ((code, address, kernel, kind), sums) in totals {
        let measure = Reading { kind, sums }.measure();
        samples.entry(code).or_default().push(Sample { kernel, address, measure });
    }
    Ok(samples)
}

fn add<const N: usize>(sums: &mut [u64; N], amounts: [u64; N]) {
    for (sum, amount) in sums.iter_mut().zip(amounts) {
        *sum = sum.saturating_add(amount);
    }
}
