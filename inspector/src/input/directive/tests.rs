use super::*;

fn parsed(file: &str, text: &[u8]) -> Option<Directive> {
    let place = Place {
        file: Some(file.into()),
        ..Place::default()
    };
    Directive::parse(text, &place)
}

fn header(map_type: &'static str) -> Header {
    Header {
        adds_always: false,
        map_type,
    }
}

fn changed(file: &str, text: &str, changes: impl Fn(&Directive) -> Vec<Change>) -> String {
    let directive = parsed(file, text.as_bytes()).unwrap();
    String::from_utf8(directive.rewritten(&changes(&directive))).unwrap()
}

fn remapped(file: &str, text: &str, items: &[(&str, &'static str)]) -> String {
    changed(file, text, |directive| {
        let remap = |(item, map_type): &(&str, &'static str)| {
            Change::Remap(directive.find(item).unwrap(), header(map_type))
        };
        items.iter().map(remap).collect()
    })
}

#[test]
fn a_clause_is_split_where_it_stands() {
    let text = "#pragma omp target map(tofrom: x[0:N], /* y, */ y[0:n], \\\r\n\tz,w) // z\r";
    assert_eq!(
        remapped(
            "a.c",
            text,
            &[("x[0:64]", "to"), ("y[0:n]", "to"), ("z", "from")]
        ),
        "#pragma omp target map(to: x[0:N], /* y, */ y[0:n]) \\\r\n\tmap(from: z) map(tofrom: w) \
         // z\r"
    );
}

#[test]
fn modifiers_stay_and_a_missing_map_type_is_supplied() {
    assert_eq!(
        remapped(
            "a.c",
            "# pragma omp target map(close, mapper(m), tofrom : a, b) map(c, ns::d, e)",
            &[("b", "to"), ("c", "from"), ("ns::d", "from")]
        ),
        "# pragma omp target map(close, mapper(m), tofrom : a) map(close, mapper(m), to: b) \
         map(from: c, ns::d) map(e)"
    );
}

#[test]
fn items_are_removed_with_their_commas_and_their_empty_clauses() {
    let text = "#pragma omp target map(to: a, b, c, d) map(from: e) nowait";
    for (removed, left) in [
        (&["a"][..], "map(to: b, c, d) map(from: e)"),
        (&["b", "c"], "map(to: a, d) map(from: e)"),
        (&["d", "e"], "map(to: a, b, c)"),
    ] {
        let changes = |it: &Directive| {
            let remove = |item: &&str| Change::Remove(it.find(item).unwrap());
            removed.iter().map(remove).collect()
        };
        assert_eq!(
            changed("a.c", text, changes),
            format!("#pragma omp target {left} nowait")
        );
    }
}

#[test]
fn a_new_clause_goes_before_the_comment_in_the_directives_case() {
    let always = Header {
        adds_always: true,
        map_type: "to",
    };
    let add = |_: &Directive| ["a", "b"].map(|it| Change::Add(always, it.into())).into();
    assert_eq!(
        changed(
            "a.f90",
            "  !$OMP TARGET & ! one\n! two\n  !$OMP TEAMS ! x\nend",
            add
        ),
        "  !$OMP TARGET & ! one\n! two\n  !$OMP TEAMS MAP(ALWAYS, TO: a, b) ! x\n"
    );
}

#[test]
fn fixed_form_is_continued_by_its_sixth_column_and_kept_within_72() {
    let text = "C$OMP TARGET\nC note\nC$OMP+ MAP(TOFROM: FIRSTARRAY, SECONDARRAY, THIRDARRAY, \
                FOURTHARRAY)\nC$OMP PARALLEL\n";
    assert_eq!(
        remapped("a.f", text, &[("secondarray", "to")]),
        "C$OMP TARGET\nC note\nC$OMP+ MAP(TOFROM: FIRSTARRAY) MAP(TO: SECONDARRAY)\nC$OMP& \
         MAP(TOFROM: THIRDARRAY, FOURTHARRAY)\n"
    );
}

#[test]
fn a_label_after_column_72_stays_there() {
    let card = |code: &str, label: &str| format!("{code:72}{label}\r\n");
    let names = "FIRSTARRAY, SECONDARRAY, THIRDARRAY, FOURTHARRAY";
    for label in ["HEAT0010", "HEAT", " REV 2 ! old"] {
        let text = card(&format!("C$OMP TARGET MAP({names},"), label) + &card("C$OMP+ U)", "20");
        assert_eq!(
            remapped("a.f", &text, &[("secondarray", "to"), ("u", "to")]),
            card(
                "C$OMP TARGET MAP(FIRSTARRAY) MAP(TO: SECONDARRAY) MAP(THIRDARRAY,",
                label
            ) + "C$OMP& FOURTHARRAY)\r\n"
                + &card("C$OMP+ MAP(TO: U)", "20")
        );
    }
}

#[test]
fn code_after_column_72_is_told_from_a_label_or_left_alone() {
    let obstacle = |code: &str, margin: &str| {
        let text = format!("{code:72}{margin}");
        parsed("a.f", text.as_bytes()).unwrap().obstacle()
    };
    assert_eq!(obstacle("c$omp target map(to: a,", "b)"), None);
    for margin in ["map(to: b)", "nowait"] {
        assert!(obstacle("c$omp target map(a)", margin).is_some());
    }
}

#[test]
fn a_mark_in_column_73_keeps_a_directive_right_in_both_forms() {
    let marked = |code: &str| format!("{code:72}&\n");
    let text = marked("!$omp target map(tofrom: firstarray, secondarray, thirdarray, fourth)");
    assert_eq!(
        remapped("a.f", &(text + "!$omp& nowait"), &[("firstarray", "to")]),
        marked("!$omp target map(to: firstarray) map(tofrom: secondarray, thirdarray,")
            + &marked("!$omp& fourth)")
            + "!$omp& nowait"
    );
}

#[test]
fn bytes_in_comments_need_not_be_utf_8() {
    let directive = parsed("a.c", b"#pragma omp target map(a) /* \xe9 */\nint b;").unwrap();
    let change = Change::Remap(directive.find("a").unwrap(), header("to"));
    assert_eq!(
        directive.rewritten(&[change]),
        b"#pragma omp target map(to: a) /* \xe9 */"
    );
}

#[test]
fn what_is_not_a_whole_directive_is_not_parsed() {
    for text in [
        "OFFLOAD(a)",
        "_Pragma(\"omp target map(a)\")",
        "#pragma omp target map(a, \\",
        "#pragma omp target map(a",
        "!$omp target &\n#ifdef A\n!$omp& map(a)\n",
    ] {
        assert!(parsed("a.F90", text.as_bytes()).is_none(), "{text}");
    }
}

#[test]
fn an_item_is_found_only_if_it_is_the_only_one_of_its_name() {
    let text = b"#pragma omp target map(p, p[0:N], n) map(to: q) map(from: q) reduction(+: s[:4])";
    let directive = parsed("a.c", text).unwrap();
    let found = |printed| directive.find(printed).map(|it| directive.item(it));
    assert_eq!(found("p[0:8]").unwrap(), "p[0:N]");
    assert_eq!(found("this->n").unwrap(), "n");
    assert_eq!((found("q"), found("s")), (None, None));
    assert!(directive.lists("reduction", "s") && !directive.lists("reduction", "n"));
}

#[test]
fn a_clauses_argument_is_found_in_any_case_and_spacing() {
    let text = b"!$OMP TARGET IS_DEVICE_PTR(pb) DEVICE ( omp_get_initial_device() )";
    let directive = parsed("a.f90", text).unwrap();
    assert_eq!(
        directive.argument("device").unwrap(),
        "omp_get_initial_device()"
    );
    assert!(directive.lists("is_device_ptr", "PB") && !directive.mentions("b"));
}
