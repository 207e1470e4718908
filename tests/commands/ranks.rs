//! MPI and Slurm jobs.

use crate::support::*;
use serde_json::json;

const APP: &str = "
    #include <mpi.h>
    struct Cell { double origin[2]; int steps; _Alignas(32) double flux[4]; };
    int main(int argc, char **argv) {
      int rank;
      struct Cell c = {0};
      MPI_Init(&argc, &argv);
      MPI_Comm_rank(MPI_COMM_WORLD, &rank);
      if (rank > 0) {
        #pragma omp target map(tofrom: c.steps, c.flux)
        c.steps++;
      }
      MPI_Finalize();
    }";

fn app() -> Program {
    offload(
        22,
        &source("app.c", APP),
        &[&["-g"], &MPI_FLAGS[..]].concat(),
    )
}

#[track_caller]
fn assert_shown_once_with_its_ranks(run: &Run) {
    assert_eq!(
        run.done.stderr.matches("error[misaligned]").count(),
        1,
        "{}",
        run.done.stderr
    );
    let report = run.report();
    let finding = &report["findings"][0];
    assert_eq!(
        json!([
            report["summary"]["processes"],
            finding["ranks"],
            finding["count"]
        ]),
        json!([4, [1, 2, 3], 3])
    );
    assert!(
        list(&report["processes"])
            .iter()
            .all(|process| !string(&process["host"]).is_empty())
    );
    assert_contains(&run.omplens(&["report"]).stdout, "in ranks 1-3");
}

#[test]
fn omplens_around_mpirun() {
    assert_shown_once_with_its_ranks(
        &app()
            .behind("mpirun.mpich", ["-n", "4"])
            .run(&[])
            .succeeded(),
    );
}

#[test]
fn mpirun_around_omplens() {
    let folder = scratch();
    let job = app()
        .behind(OMPLENS, ["run", "-o", &text(&folder), "--"])
        .behind("mpirun.mpich", ["-n", "4"]);
    assert_shown_once_with_its_ranks(&Run {
        done: job.bare().succeeded(),
        folder,
    });
}

#[test]
fn a_later_job_in_the_same_folder_reports_again() {
    let folder = scratch();
    let job = app()
        .behind(OMPLENS, ["run", "-o", &text(&folder), "--"])
        .behind("mpirun.mpich", ["-n", "2"]);
    for _ in 0..2 {
        assert_eq!(
            job.bare()
                .succeeded()
                .stderr
                .matches("error[misaligned]")
                .count(),
            1
        );
    }
}

#[test]
fn each_launchers_variables_give_the_rank() {
    for variable in [
        "OMPI_COMM_WORLD_RANK",
        "PMI_RANK",
        "PMIX_RANK",
        "PALS_RANKID",
        "FLUX_TASK_RANK",
        "SLURM_PROCID",
    ] {
        assert_eq!(
            storm(1)
                .env("SLURM_PROCID", 0)
                .env(variable, 17)
                .preloaded()
                .records("header")[0]["rank"],
            17
        );
    }
}

#[test]
fn a_slurm_batch_script_is_not_one_rank_of_many() {
    let run = storm(1)
        .env("SLURM_PROCID", 0)
        .env("SLURM_NTASKS", 4)
        .env("SLURM_JOB_ID", 7)
        .run(&[]);
    assert_contains(&run.done.stderr, "in 1 process and 1 kernel");
}

#[test]
fn each_run_in_a_job_shows_a_finding_once() {
    let launchers = [
        (
            "SLURM_PROCID",
            "SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=2",
        ),
        ("PMIX_RANK", "PMIX_NAMESPACE=job@1"),
        ("PALS_RANKID", "PALS_APID=7"),
        ("FLUX_TASK_RANK", "FLUX_JOB_ID=ƒ7 FLUX_JOB_SIZE=2"),
    ];
    let faulty = offload(22, &fixture("cases/mis_alignas32_member.c"), &["-g", "-O0"]);
    for (rank_variable, settings) in launchers {
        let folder = scratch();
        let shown = [0, 1, 1, 0, 0].map(|rank| {
            let run = faulty
                .clone()
                .behind(OMPLENS, ["run", "-o", &text(&folder), "--"]);
            let done = run
                .behind("env", settings.split(' '))
                .env(rank_variable, rank)
                .bare();
            done.stderr.matches("error[misaligned]").count()
        });
        assert_eq!(shown, [1, 0, 1, 0, 1], "{rank_variable}");
    }
}

#[test]
fn the_threads_of_mpi_do_not_hide_a_kernels_write() {
    let code = "#include <mpi.h>
        int main(int argc, char **argv) {
          MPI_Init(&argc, &argv);
          double answer = 0;
          struct { double *result; } job = {&answer};
          #pragma omp target map(to: job)
          for (volatile long i = 0; i < 100000000; i++) *job.result = 1;
          return MPI_Finalize();
        }";
    let flags = [&["-g"], &MPI_FLAGS[..]].concat();
    let program = offload(22, &source("job.c", code), &flags);
    assert_eq!(
        program.run(&["--deep"]).faults(),
        ["warning unattached-pointer job.result"]
    );
}
