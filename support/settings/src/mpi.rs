//! The variables of the library that `offlane mpi` preloads.

use std::path::PathBuf;

use crate::Setting;
use crate::variable::Variable;

/// Names the file that the ranks on one host share.
pub const MPI_REGION: &str = "OFFLANE_MPI_REGION";

/// Whether each rank reports on its streams when it ends.
pub const MPI_REPORT: &str = "OFFLANE_MPI_REPORT";

/// Where launchers put a process's rank.
const RANK_VARIABLES: [&str; 4] = ["OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "SLURM_PROCID"];

/// See [`MPI_REGION`].
pub fn mpi_region() -> Option<PathBuf> {
    Variable::read(MPI_REGION).trimmed().map(PathBuf::from)
}

/// See [`MPI_REPORT`].
pub fn mpi_reports() -> Setting<bool> {
    Ok(Variable::read(MPI_REPORT).switch()?.unwrap_or(false))
}

/// The rank that the launcher gave this process. These variables are not ours, so none is an error.
pub fn mpi_rank() -> Option<u32> {
    let rank = |name| Variable::read(name).number(0, i32::MAX as usize).ok().flatten();
    RANK_VARIABLES.into_iter().find_map(rank).map(|rank| rank as u32)
}
