// The variables that each launcher gives the processes it starts.
#pragma once

#include <array>
#include <string_view>

namespace symmem::bootstrap {

/// Names of variables. Null where the launcher has none.
struct Launcher {
  std::string_view name;
  const char* rank = nullptr;
  const char* size = nullptr;
  const char* local_rank = nullptr;
  const char* local_size = nullptr;
  const char* machines = nullptr;
  /// This variable changes with each launch, so it tells this launcher from an outer one with the
  /// same rank and size.
  const char* launch = nullptr;
  /// Those of these variables that are set identify the job together.
  std::array<const char*, 3> job = {};
  /// Holds the number of an inherited socket, whose other end is the launcher.
  const char* channel = nullptr;
};

/// Where the order of nesting cannot be seen, an earlier row counts as the inner launcher.
inline constexpr std::array kLaunchers{
    Launcher{.name = "symmem run, torchrun or plain variables",
             .rank = "RANK",
             .size = "WORLD_SIZE",
             .local_rank = "LOCAL_RANK",
             .local_size = "LOCAL_WORLD_SIZE",
             .machines = "CROSS_SIZE",  // DeepSpeed's.
             .launch = "TORCHELASTIC_RUN_ID",
             .job = {"TORCHELASTIC_RUN_ID", "MASTER_PORT"}},
    Launcher{.name = "Open MPI",
             .rank = "OMPI_COMM_WORLD_RANK",
             .size = "OMPI_COMM_WORLD_SIZE",
             .local_rank = "OMPI_COMM_WORLD_LOCAL_RANK",
             .local_size = "OMPI_COMM_WORLD_LOCAL_SIZE",
             .job = {"PMIX_NAMESPACE", "PMIX_SERVER_TMPDIR", "OMPI_MCA_ess_base_jobid"}},
    Launcher{.name = "MVAPICH",
             .rank = "MV2_COMM_WORLD_RANK",
             .size = "MV2_COMM_WORLD_SIZE",
             .local_rank = "MV2_COMM_WORLD_LOCAL_RANK",
             .local_size = "MV2_COMM_WORLD_LOCAL_SIZE",
             .job = {"MPIRUN_ID", "PMI_PORT"}},
    Launcher{.name = "PMI",
             .rank = "PMI_RANK",
             .size = "PMI_SIZE",
             .local_rank = "MPI_LOCALRANKID",
             .local_size = "MPI_LOCALNRANKS",
             .job = {"PMI_JOBID", "PMI_KVSNAME"},
             .channel = "PMI_FD"},
    Launcher{.name = "Flux",
             .rank = "FLUX_TASK_RANK",
             .size = "FLUX_JOB_SIZE",
             .local_rank = "FLUX_TASK_LOCAL_ID",
             .machines = "FLUX_JOB_NNODES",
             .job = {"FLUX_JOB_ID", "FLUX_JOB_TMPDIR"}},
    Launcher{.name = "jsrun",
             .rank = "JSM_NAMESPACE_RANK",
             .size = "JSM_NAMESPACE_SIZE",
             .local_rank = "JSM_NAMESPACE_LOCAL_RANK",
             .local_size = "JSM_NAMESPACE_LOCAL_SIZE",
             .job = {"PMIX_NAMESPACE"}},
    // A batch script has SLURM_PROCID and SLURM_NTASKS too, but is one process: only steps count.
    Launcher{.name = "Slurm",
             .rank = "SLURM_PROCID",
             .size = "SLURM_STEP_NUM_TASKS",
             .local_rank = "SLURM_LOCALID",
             .machines = "SLURM_STEP_NUM_NODES",
             .launch = "SLURM_STEP_ID",
             .job = {"SLURM_JOB_ID", "SLURM_STEP_ID"}},

    // These launchers give the size only to a client of their protocol.
    Launcher{.name = "Cray PALS",
             .rank = "PALS_RANKID",
             .local_rank = "PALS_LOCAL_RANKID",
             .local_size = "PALS_LOCAL_SIZE",
             .job = {"PALS_APID"}},
    Launcher{.name = "PMI on a port",
             .rank = "PMI_ID",
             .local_rank = "MPI_LOCALRANKID",
             .local_size = "MPI_LOCALNRANKS",
             .job = {"PMI_PORT"}},
    Launcher{.name = "PMIx",
             .rank = "PMIX_RANK",
             .launch = "PMIX_NAMESPACE",
             .job = {"PMIX_NAMESPACE", "PMIX_SERVER_TMPDIR"}},
};

inline constexpr const Launcher& kPlainVariables = kLaunchers.front();
inline constexpr const Launcher& kPmix = kLaunchers.back();

/// A scheduler's job may hold several launches, so these variables tell jobs apart but are not
/// enough to identify one.
inline constexpr std::array kBatchVariables{"SLURM_JOB_ID", "SLURM_RESTART_COUNT", "LSB_JOBID",
                                            "PBS_JOBID"};

}  // namespace symmem::bootstrap
