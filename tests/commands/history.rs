//! `omplens history`, on programs whose every step is known.

use crate::support::*;

/// "line action count" for each event.
fn events(run: &Run, name: &str) -> Vec<String> {
    let page = run.ask(&["history", name]);
    let event = |it: &serde_json::Value| {
        format!("{} {} {}", it["line"], string(&it["action"]), it["count"])
    };
    list(&page["events"]).iter().map(event).collect()
}

fn total(run: &Run, name: &str, action: &str) -> u64 {
    let page = run.ask(&["history", name]);
    let matching = list(&page["events"])
        .iter()
        .filter(|it| it["action"] == action);
    matching.map(|it| number(&it["count"])).sum()
}

fn story(run: &Run, name: &str) -> String {
    run.omplens(&["history", name]).succeeded().stdout
}

const SOLVER: &str = "static void enter(double *p) {
      #pragma omp target enter data map(to: p[0:8])
    }
    static void sweep(double *from, double *to, int n) {
      #pragma omp target map(to: from[0:8])
      to[0] = from[0] + n;
    }
    int main(void) {
      double u[8] = {0}, v[8] = {0};
      enter(u), enter(v);
      for (int step = 0; step < 50; step++) {
        sweep(u, v, step), sweep(v, u, step), sweep(u, v, step);
        #pragma omp target update from(u) if(step % 10 == 0)
      }
      #pragma omp target exit data map(from: u) map(release: v)
      #pragma omp target update from(v)
    }";

#[test]
fn a_life_is_followed_through_every_name_and_folded() {
    for llvm in [14, 19, 22] {
        let run = snippet(llvm, "solver.c", SOLVER).run(&[]);
        let expected = [
            "2 mapped 1",
            "2 copied-in 1",
            "5 found 100",
            "5 used 100",
            "5 released 100",
            "5 found 50",
            "5 used 50",
            "5 released 50",
            "13 copied-out 5",
            "15 released 1",
            "15 copied-out 1",
            "15 unmapped 1",
        ];
        assert_eq!(events(&run, "u"), expected, "{llvm}");
        assert_eq!(total(&run, "from", "used"), 150, "{llvm}");
    }
}

#[test]
fn it_says_why_nothing_was_copied() {
    let run = snippet(22, "solver.c", SOLVER).run(&[]);
    let text = story(&run, "v");
    assert_contains(
        &text,
        "found present (count 2), so not copied; used; released (count 1)",
    );
    assert_contains(&text, "unmapped, not copied back: the map has no `from`");
    assert_contains(&text, "not present, so nothing was mapped or copied");
    assert_contains(&text, "kernel in sweep");
    assert_contains(&story(&run, "n"), "used, by value");

    let nested = "int main(void) {
          int u[8];
          #pragma omp target data map(alloc: u)
          for (int i = 0; i < 30; i++) {
            #pragma omp target enter data map(always, to: u)
            #pragma omp target map(from: u)
            u[0] = 1;
          }
        }";
    let text = story(&snippet(22, "nested.c", nested).run(&[]), "u");
    assert_contains(&text, "mapped (count 1), not copied: the map has no `to`");
    assert_contains(
        &text,
        "(count 2 to 31); copied in 960 bytes, because of `always`",
    );
    assert_contains(&text, "not copied back: other references remain");
}

#[test]
fn separate_mappings_are_joined_but_not_the_next_owner_of_an_address() {
    let code = "#include <stdlib.h>
        static void scale(double *x) {
          #pragma omp target map(x[0:99])
          x[0] *= 2;
        }
        int main(void) {
          double *a = calloc(99, 8), *first = a;
          scale(a);
          #pragma omp target map(to: a[0:99])
          a[0] = 1;
          free(a);
          double *b = malloc(99 * 8);
          #pragma omp target map(from: b[0:99])
          b[0] = 1;
          scale(b), scale(b);
          return b != first;
        }";
    for mode in [&[][..], &["--deep"]] {
        let run = snippet(22, "reuse.c", code).run(mode).succeeded();
        assert_eq!([total(&run, "a", "used"), total(&run, "b", "used")], [2, 3]);
        assert_eq!(story(&run, "a").contains("one address"), mode.is_empty());
    }
}

#[test]
fn arrays_in_one_block_keep_their_own_copies() {
    let code = "int main(void) {
          double pool[16], *low = pool, *high = pool + 8;
          #pragma omp target data map(alloc: pool)
          for (int i = 0; i < 8; i++) {
            #pragma omp target update to(low[i:1])
            #pragma omp target update from(high[0:8]) if(i < 2)
          }
        }";
    let run = snippet(22, "pool.c", code).run(&[]);
    let copies = |name| ["copied-in", "copied-out"].map(|action| total(&run, name, action));
    assert_eq!(
        ["low", "high", "pool"].map(copies),
        [[8, 0], [0, 2], [8, 2]]
    );
}

#[test]
fn members_are_found_by_name_by_type_and_through_their_pointers() {
    let code = "struct Grid { int n; double step, *u; };
        static void enter(struct Grid *g) {
          #pragma omp target enter data map(to: g->u[0:8])
        }
        int main(void) {
          double data[8];
          struct Grid grid = {8, 1, data};
          #pragma omp target enter data map(to: grid)
          enter(&grid);
          #pragma omp target update to(grid.n)
          for (int i = 0; i < 3; i++) {
            #pragma omp target map(to: grid)
            grid.u[0] = grid.step;
          }
        }";
    for llvm in [16, 22] {
        let run = snippet(llvm, "grid.c", code).run(&[]);
        let counts = |name| ["copied-in", "attached", "used"].map(|it| total(&run, name, it));
        assert_eq!(counts("grid.u"), [1, 1, 3], "{llvm}");
        assert_eq!(counts("g->u"), [1, 1, 3], "{llvm}");
        assert_eq!(counts("grid.n"), [2, 0, 3], "{llvm}");
        assert_eq!(counts("grid.step"), [1, 0, 3], "{llvm}");
        assert_eq!(counts("grid"), [3, 1, 3], "{llvm}");
        let told = |name| run.omplens(&["history", name]).stdout;
        assert_contains(&told("grid"), "`grid`, 24 bytes on device 0");
        assert_contains(&told("grid.n"), "`grid.n`, 4 bytes on device 0");
        assert_contains(&told("grid.step"), "`grid.step` on device 0");
        assert_eq!(run.omplens(&["history", "grid.stpe"]).status, 2);
    }
}

#[test]
fn fortran_components_and_dummy_arguments() {
    let code = "module work
          type state
            real(8), allocatable :: rho(:), e(:)
          end type
        contains
          subroutine heat(field)
            real(8) :: field(:)
            !$omp target
            field(1) = 1
            !$omp end target
          end subroutine
        end module
        program main
          use work
          type(state) :: s
          integer :: i
          allocate(s%rho(100), s%e(50))
          !$omp target enter data map(to: s%rho, s%e)
          do i = 1, 4
            call heat(s%rho)
          end do
          call heat(s%e)
          !$omp target exit data map(from: s%rho, s%e)
        end program";
    let run = snippet(22, "state.f90", code).run(&[]).succeeded();
    let counts = |name| ["copied-in", "used", "copied-out"].map(|it| total(&run, name, it));
    assert_eq!(
        ["S%Rho", "s % e", "field"].map(counts),
        [[1, 4, 1], [1, 1, 1], [2, 5, 2]]
    );
    assert_contains(&story(&run, "s%rho"), "copied in 800 bytes");
}

#[test]
fn a_declare_target_variable_has_a_history_without_a_directive() {
    let code = "#pragma omp declare target
        int limits[4], unnamed;
        #pragma omp end declare target
        int main(void) {
          #pragma omp target map(limits)
          limits[0] = unnamed;
        }";
    let run = snippet(22, "global.c", code).run(&[]);
    assert_contains(&story(&run, "unnamed"), "declare target");
    assert_contains(
        &story(&run, "limits"),
        "not copied back: it stays mapped for good",
    );
}

#[test]
fn a_name_that_is_not_there_gets_the_nearest() {
    let done = storm(3).run(&[]).omplens(&["history", "smal"]);
    assert_eq!((done.status, done.stdout.as_str()), (2, ""));
    assert_contains(&done.stderr, "the nearest names are `small`");
    let nameless = offload(22, &fixture("programs/storm.c"), &[])
        .args([3])
        .run(&[]);
    assert_contains(
        &nameless.omplens(&["history", "small"]).stderr,
        "compile with -g",
    );
}

#[test]
fn ranks_and_threads_are_added_up() {
    let run = storm(40)
        .args([2])
        .behind("sh", ["-c", "\"$0\" \"$@\"; \"$0\" \"$@\""])
        .run(&[]);
    assert_eq!(
        [total(&run, "c", "used"), total(&run, "c.data", "attached")],
        [80, 80]
    );
    assert_contains(&story(&run, "small"), "added up over 2 processes");
}

#[test]
fn many_ranges_are_counted_whole_and_the_limit_is_named() {
    let code = "int main(void) {
          static double u[20000];
          for (int i = 0; i < 20000; i++) {
            #pragma omp target data map(to: u[i:1])
            ;
          }
        }";
    let run = snippet(22, "pieces.c", code).run(&[]);
    assert_eq!(total(&run, "u", "copied-in"), 20000);
    assert_contains(&story(&run, "u"), "is not recognised");
}
