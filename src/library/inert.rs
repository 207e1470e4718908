//! The functions that touch none of their caller's data.

/// Each also has forms for other precisions.
const MATHEMATICS: &str = "\
    acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc exp exp10 exp2 \
    expm1 fabs fdim floor fma fmax fmin fmod hypot ilogb j0 j1 jn ldexp lgamma llrint llround \
    log log10 log1p log2 logb lrint lround nearbyint nextafter nexttoward pow remainder rint \
    round roundeven scalbln scalbn sin sinh sqrt tan tanh tgamma trunc y0 y1 yn cabs cacos \
    cacosh carg casin casinh catan catanh ccos ccosh cexp clog cpow cproj csin csinh csqrt ctan \
    ctanh isinf isnan finite __isinf __isnan __finite __fpclassify __signbit";

/// With the compiler's arithmetic helpers, and what finds a thread's own variables.
const C_LIBRARY: &str = "\
    abs labs llabs div ldiv lldiv rand srand random srandom drand48 lrand48 srand48 toupper \
    tolower isalnum isalpha isdigit islower isspace isupper putchar putc fputc fflush clock \
    sleep usleep sched_yield getpid isatty pthread_self abort exit _exit __assert_fail \
    __stack_chk_fail feclearexcept fegetround feraiseexcept fesetround fetestexcept \
    __errno_location __tls_get_addr __ctype_b_loc __ctype_tolower_loc __ctype_toupper_loc \
    __divsc3 __divdc3 __divxc3 __mulsc3 __muldc3 __mulxc3 __divti3 __udivti3 __modti3 __umodti3 \
    __powisf2 __powidf2 __powixf2 __floattisf __floattidf __floatuntisf __floatuntidf __fixsfti \
    __fixdfti __fixunssfti __fixunsdfti __extendhfsf2 __truncsfhf2 __truncdfhf2 __truncsfbf2 \
    __addtf3 __subtf3 __multf3 __divtf3 __eqtf2 __netf2 __lttf2 __letf2 __gttf2 __getf2 \
    __unordtf2 __extendsftf2 __extenddftf2 __trunctfsf2 __trunctfdf2 __floatsitf __floatditf \
    __fixtfsi __fixtfdi __cxa_atexit __cxa_finalize __cxa_guard_acquire __cxa_guard_release \
    __cxa_guard_abort __cxa_begin_catch __cxa_end_catch __cxa_pure_virtual _Unwind_Resume";

/// After `omp_`. They take no argument, so Fortran's names with a final `_` are the same.
const OPENMP_QUERIES: &str = "\
    get_thread_num get_num_threads get_max_threads get_thread_limit get_team_num get_num_teams \
    get_max_teams get_teams_thread_limit get_num_procs get_level get_active_level \
    get_max_active_levels get_supported_active_levels get_dynamic get_nested get_cancellation \
    get_proc_bind get_num_places get_place_num get_max_task_priority get_wtime get_wtick \
    get_num_devices get_device_num get_default_device get_initial_device get_default_allocator \
    is_initial_device in_parallel in_final";

/// After `omp_`. They take values.
const OPENMP_SETTINGS: &str = "\
    set_num_threads set_num_teams set_teams_thread_limit set_dynamic set_nested set_schedule \
    set_max_active_levels set_default_allocator get_ancestor_thread_num get_team_size";

/// After `__kmpc_`. They touch only what the compiler has made for them, and hand the program's
/// pointers back to its own code.
const OPENMP_RUNTIME: &str = "\
    global_thread_num fork_call fork_call_if fork_teams push_num_threads push_num_threads_strict \
    push_num_teams push_num_teams_51 push_proc_bind set_thread_limit serialized_parallel \
    end_serialized_parallel for_static_fini dispatch_deinit barrier cancel cancel_barrier \
    cancellationpoint flush critical critical_with_hint end_critical master end_master masked \
    end_masked single end_single copyprivate ordered end_ordered doacross_init doacross_wait \
    doacross_post doacross_fini reduce end_reduce reduce_nowait end_reduce_nowait omp_task \
    omp_task_with_deps omp_task_begin_if0 omp_task_complete_if0 omp_wait_deps omp_taskwait \
    omp_taskwait_deps_51 omp_taskyield taskgroup end_taskgroup taskloop taskloop_5 taskred_init \
    taskred_modifier_init task_reduction_modifier_fini task_reduction_get_th_data \
    get_hardware_num_threads_in_block get_hardware_thread_id_in_block get_warp_size";

/// After `__kmpc_`, and before the type of the loop's counter.
const OPENMP_LOOPS: &str = "\
    for_static_init dist_for_static_init team_static_init dispatch_init dist_dispatch_init \
    dispatch_next dispatch_fini";

/// C's and C++'s.
const ALLOCATORS: &str = "\
    malloc calloc realloc free aligned_alloc memalign _Znwm _Znam _ZdlPv _ZdaPv _ZdlPvm _ZdaPvm \
    _ZnwmRKSt9nothrow_t _ZnamRKSt9nothrow_t _ZnwmSt11align_val_t _ZnamSt11align_val_t \
    _ZdlPvSt11align_val_t _ZdaPvSt11align_val_t _ZdlPvmSt11align_val_t _ZdaPvmSt11align_val_t \
    __cxa_allocate_exception __cxa_free_exception";

/// What libomp allocates is never taken for the host's, so their calls need not be seen.
const OPENMP_ALLOCATORS: &str = "\
    omp_alloc omp_aligned_alloc omp_calloc omp_aligned_calloc omp_free __kmpc_alloc \
    __kmpc_aligned_alloc __kmpc_free __kmpc_omp_task_alloc";

/// Our routines for flang import it, to ask whether `--sanitize` runs the kernel's threads.
pub const FLANG_PROBE: &str = "omplens_runs_threads";

pub(super) fn lists(list: &str, name: &str) -> bool {
    list.split(' ').any(|listed| listed == name)
}

/// Whether calls of it need not even be seen.
pub fn is_inert(name: &str) -> bool {
    if lists(OPENMP_ALLOCATORS, name) || name == FLANG_PROBE {
        return true;
    }
    if let Some(routine) = name.strip_prefix("omp_") {
        let query = routine.strip_suffix('_').unwrap_or(routine);
        return lists(OPENMP_QUERIES, query) || lists(OPENMP_SETTINGS, routine);
    }
    if let Some(entry) = name.strip_prefix("__kmpc_") {
        let is_for_a_loop = |counter| {
            entry
                .strip_suffix(counter)
                .is_some_and(|it| lists(OPENMP_LOOPS, it))
        };
        return lists(OPENMP_RUNTIME, entry)
            || ["_4", "_4u", "_8", "_8u"].into_iter().any(is_for_a_loop);
    }
    is_mathematical(scalar_form(name)) || lists(C_LIBRARY, name)
}

/// Their calls must be seen, so that their blocks are known to be the caller's.
pub fn allocates(name: &str) -> bool {
    lists(ALLOCATORS, name)
}

fn is_mathematical(name: &str) -> bool {
    let is_listed = |precision| {
        name.strip_suffix(precision)
            .is_some_and(|it| lists(MATHEMATICS, it))
    };
    ["", "f", "l"].into_iter().any(is_listed)
}

/// `sin` for the vector function `_ZGVdN4v_sin`.
fn scalar_form(name: &str) -> &str {
    let parts = name.strip_prefix("_ZGV").and_then(|it| it.split_once('_'));
    parts.map_or(name, |(_, scalar)| scalar)
}
