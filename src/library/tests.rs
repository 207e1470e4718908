use super::*;
use crate::span::Span;

const TEXT: u64 = 0x1000;
const OTHER: u64 = 0x2000;
const STACK: u64 = 0x3000;
const PAGE: u64 = 0x1000;

/// A page at each of those three addresses, which starts with these bytes.
struct Pages<'a>([&'a [u8]; 3]);

impl Memory for Pages<'_> {
    fn read(&self, span: Span) -> Option<Vec<u8>> {
        let start = self.0.get((span.begin / PAGE).checked_sub(1)? as usize)?;
        let byte_at = |at: u64| start.get((at % PAGE) as usize).copied().unwrap_or(0);
        Some((span.begin..span.end).map(byte_at).collect())
    }
}

fn with_call<T>(given: &[u64], texts: [&str; 2], work: impl FnOnce(&Call) -> T) -> T {
    let mut registers = [0; 6];
    let (first, rest) = given.split_at(given.len().min(registers.len()));
    registers[..first.len()].copy_from_slice(first);
    let stack = Vec::from_iter(rest.iter().flat_map(|it| it.to_le_bytes()));
    work(&Call {
        arguments: Arguments {
            registers,
            stack: STACK,
        },
        memory: &Pages([texts[0].as_bytes(), texts[1].as_bytes(), &stack]),
    })
}

fn of(name: &str, given: &[u64], texts: [&str; 2]) -> Option<Vec<Effect>> {
    with_call(given, texts, |call| effects(name, call))
}

/// What `printf` reads after its format.
fn printed(format: &str, given: &[u64]) -> Option<Vec<Effect>> {
    let mut effects = of("printf", &[&[TEXT], given].concat(), [format, "pressure"])?;
    assert_eq!(
        effects.remove(0),
        Effect::read(TEXT, format.len() as u64 + 1)
    );
    Some(effects)
}

#[test]
fn a_name_that_only_begins_like_a_known_one_is_not_that() {
    assert!(is_inert("rand") && is_inert("omp_get_thread_num") && is_inert("_ZGVdN4v_sinf"));
    assert!(is_inert("__kmpc_for_static_init_8u") && is_inert("omp_get_wtime_"));
    assert_eq!(
        of("rand_r", &[TEXT], ["", ""]),
        Some(vec![Effect::update(TEXT, 4)])
    );
    for name in [
        "random_r",
        "freeze_grid",
        "omp_get_place_proc_ids",
        "omp_set_num_threads_",
        "__kmpc_atomic_fixed4_add",
        "_ZGVdN4vvv_sincos",
        "pthread_create",
        "fegetenv",
        "sscanf",
    ] {
        assert_eq!(of(name, &[TEXT], ["", ""]), None, "{name}");
    }
}

#[test]
fn strings_are_read_only_as_far_as_they_decide() {
    let both = |length| {
        Some(vec![
            Effect::read(TEXT, length),
            Effect::read(OTHER, length),
        ])
    };
    let texts = ["abcdef", "abcxyz"];
    assert_eq!(of("strncmp", &[TEXT, OTHER, 20], texts), both(4));
    assert_eq!(of("strncmp", &[TEXT, OTHER, 2], texts), both(2));
    assert_eq!(of("strncmp", &[TEXT, OTHER, 0], texts), both(0));
    assert_eq!(of("strcmp", &[TEXT, OTHER], ["ab", "ab"]), both(3));

    let read = |length| Some(vec![Effect::read(TEXT, length)]);
    assert_eq!(of("atoi", &[TEXT], [" -12 34", ""]), read(5));
    assert_eq!(of("atoi", &[TEXT], ["1-2", ""]), read(2));
    assert_eq!(of("strchr", &[TEXT, 'c'.into()], texts), read(3));
    assert_eq!(of("strchr", &[TEXT, 'q'.into()], texts), read(7));
    assert_eq!(of("strrchr", &[TEXT, 'a'.into()], texts), read(7));
}

#[test]
fn a_string_ends_where_memory_does() {
    let effects = of("memchr", &[STACK + PAGE - 3, 1, 100], ["", ""]);
    assert_eq!(effects, Some(vec![Effect::read(STACK + PAGE - 3, 4)]));
}

#[test]
fn a_precision_bounds_a_string() {
    let read = |length| Some(vec![Effect::read(OTHER, length)]);
    assert_eq!(printed("%s", &[OTHER]), read(9));
    assert_eq!(printed("100%% %-10.8s", &[OTHER]), read(8));
    assert_eq!(printed("%.20s", &[OTHER]), read(9));
    assert_eq!(printed("%*.*s", &[9, 3, OTHER]), read(3));
    assert_eq!(printed("%.*s", &[u32::MAX.into(), OTHER]), read(9));
}

#[test]
fn arguments_on_the_stack_are_found() {
    let read = Some(vec![Effect::read(OTHER, 9)]);
    assert_eq!(printed("%d%ld%c%g%p%x%s", &[1, 2, 3, 4, 5, OTHER]), read);
    let doubles = "%f".repeat(9);
    let after_a_double = [1, 2, 3, 4, 5, 0, OTHER];
    assert_eq!(
        printed(&format!("%d%d%d%d%d{doubles}%s"), &after_a_double),
        read
    );
    let after_a_long_double = [1, 2, 3, 4, 5, 6, 0, 0, 0, OTHER];
    assert_eq!(printed("%d%d%d%d%d%d%Lf%s", &after_a_long_double), read);
}

#[test]
fn a_format_that_is_not_modelled_whole_is_unknown() {
    for format in ["%n", "%ls", "%2$s %1$d", "%"] {
        assert_eq!(printed(format, &[OTHER, OTHER]), None, "{format}");
    }
}

#[test]
fn an_unknown_function_may_follow_its_seventh_argument_and_a_pointer_in_a_struct() {
    let given = [TEXT, 0, 0, 0, 0, 0, 0x7777];
    let pointers = with_call(&given, ["\0\0\0\0\0\0\0\0UU", ""], |it| {
        it.possible_pointers()
    });
    assert!(pointers.contains(&0x7777) && pointers.contains(&0x5555));
}
