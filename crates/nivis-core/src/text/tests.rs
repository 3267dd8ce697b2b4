use proptest::prelude::*;

use super::CheckDigit::{Damm, Luhn};
use super::Encoding::{Base32, Base62, Decimal, Hex};
use super::*;
use crate::ErrorKind;

fn fixed(encoding: Encoding, check: Option<CheckDigit>) -> Form {
    let width = Some(encoding.width_of(u64::MAX.into()));
    Form { prefix: String::new(), encoding, width, check }
}

fn text(form: &Form, value: impl Into<u128>) -> String {
    let mut text = String::new();
    form.write(value.into(), &mut text).unwrap();
    text
}

#[test]
fn known_texts_never_change() {
    let checked = |check| Form { check: Some(check), ..Form::default() };
    assert_eq!(text(&checked(Damm), 572u64), "5724");
    assert_eq!(text(&checked(Luhn), 7_992_739_871u64), "79927398713");
    assert_eq!(text(&checked(Luhn), 411_111_111_111_111u64), "4111111111111111");
    assert_eq!(text(&fixed(Base32, None), u64::MAX), "FZZZZZZZZZZZZ");
    assert_eq!(text(&fixed(Base62, None), u64::MAX), "LygHa16AHYF");
    assert_eq!(text(&fixed(Hex, None), 255u64), "00000000000000ff");
    let id = 1_785_223_470_585_921_538u64;
    let all = [Base32, Base62, Hex].map(|e| [Damm, Luhn].map(|c| text(&fixed(e, Some(c)), id)));
    assert_eq!(
        all.concat().join(" "),
        "1HHK396WFDG022 1HHK396WFDG02G 27sLEJsdB4Mb 27sLEJsdB4MS 18c66349b8f6c0021 18c66349b8f6c002c"
    );
}

#[test]
fn what_people_do_to_a_text_is_undone() {
    let form = Form { prefix: "T-".into(), encoding: Base32, width: Some(6), check: None };
    assert_eq!(form.read("t-oIl-abz"), form.read("T-011ABZ"));
    assert_eq!(fixed(Hex, None).read("00000000000000FF"), Ok(255));
}

#[test]
fn foreign_texts_are_refused_with_the_reason() {
    let form = Form { prefix: "票".into(), encoding: Base32, width: Some(4), check: Some(Damm) };
    let plain = Form::default();
    for (form, text, reason) in [
        (&form, "00000", "does not start with \"票\""),
        (&form, "票0000", "has 4 digits, not 5"),
        (&form, "票00U00", "has 'U' at position 4, which is not a base32 digit"),
        (&form, "票00010", "fails its check digit (damm)"),
        (&plain, "", "too few digits"),
        (&plain, "07", "leading zero"),
        (&plain, &"9".repeat(39), "too large"),
        (&plain, &"9".repeat(999), "too long"),
    ] {
        let error = form.read(text).unwrap_err();
        assert!(error.to_string().contains(reason), "{error}");
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
    }
}

#[test]
fn a_number_too_wide_is_refused() {
    let (form, mut out) = (Form { width: Some(3), ..Form::default() }, String::new());
    assert_eq!((form.max_value(), text(&form, 999u64).as_str()), (999, "999"));
    assert_eq!(form.write(1000, &mut out).unwrap_err().kind(), ErrorKind::Exhausted);
    assert_eq!(out, "");
}

/// Three digits hold every pair of neighbours, at odd and even places and beside the check digit.
#[test]
fn every_wrong_digit_and_every_swap_is_caught() {
    for (_, encoding) in Encoding::NAMED {
        let radix = encoding.radix();
        for (check, n) in (0..u32::from(radix).pow(2)).flat_map(|n| [(Damm, n), (Luhn, n)]) {
            let valid = |d: &[u8; 4]| check.of(&d[..3], encoding) == d[3];
            let (a, b) = ((n / u32::from(radix)) as u8, (n % u32::from(radix)) as u8);
            for body in [[a, b, 7], [7, a, b]] {
                let good = [body[0], body[1], body[2], check.of(&body, encoding)];
                for at in 0..3 {
                    let mut swapped = good;
                    swapped.swap(at, at + 1);
                    let blind = check == Luhn && good[at].abs_diff(good[at + 1]) == radix - 1;
                    assert_eq!(valid(&swapped), swapped == good || blind, "{encoding:?} {good:?}");
                    for digit in 0..radix {
                        let mut mistyped = good;
                        mistyped[at] = digit;
                        assert_eq!(valid(&mistyped), mistyped == good, "{encoding:?} {good:?}");
                    }
                }
            }
        }
    }
}

fn forms() -> impl Strategy<Value = Form> {
    let encoding = prop::sample::select(&[Decimal, Base32, Base62, Hex][..]);
    let check = prop::sample::select(&[None, Some(Damm), Some(Luhn)][..]);
    ("[A-Z票_0-9]{0,3}", encoding, check).prop_map(|(prefix, e, c)| Form { prefix, ..fixed(e, c) })
}

/// Numbers of every size, not just the 19-digit ones that fill most of the range.
fn numbers() -> impl Strategy<Value = u64> {
    (any::<u64>(), 0..64u32).prop_map(|(bits, shift)| bits >> shift)
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn every_form_reads_back(form in forms(), n in numbers(), wide in any::<u128>()) {
        prop_assert_eq!(form.read(&text(&form, n)), Ok(n.into()));
        let unpadded = Form { width: None, ..form };
        for value in [n.into(), wide] {
            prop_assert_eq!(unpadded.read(&text(&unpadded, value)), Ok(value));
        }
    }

    #[test]
    fn texts_sort_as_their_numbers(form in forms(), a in numbers(), b in numbers()) {
        for b in [b, a.saturating_add(1)] {
            prop_assert_eq!(text(&form, a).cmp(&text(&form, b)), a.cmp(&b));
            prop_assert_eq!(text(&form, a).len(), text(&form, b).len());
        }
    }

    #[test]
    fn digits_agree_with_the_standard_library(n in numbers()) {
        prop_assert_eq!(text(&fixed(Decimal, None), n), format!("{n:020}"));
        prop_assert_eq!(text(&fixed(Hex, None), n), format!("{n:016x}"));
    }

    #[test]
    fn what_is_read_is_what_would_be_written(form in forms(), body in "[0-9a-z]{10,21}|.{0,14}") {
        if let Ok(value) = form.read(&format!("{}{body}", form.prefix)) {
            prop_assert_eq!(form.read(&text(&form, value)), Ok(value));
        }
    }
}

fn small_forms() -> impl Strategy<Value = Form> {
    let prefix = proptest::sample::select(vec!["", "0", "1", "A", "a", "A1", "1A", "Z-"]);
    let encoding = proptest::sample::select(Encoding::NAMED.map(|named| named.1).to_vec());
    let check =
        proptest::sample::select(vec![None, Some(CheckDigit::Damm), Some(CheckDigit::Luhn)]);
    (prefix, encoding, proptest::option::of(1..=3usize), check).prop_map(
        |(prefix, encoding, width, check)| Form { prefix: prefix.into(), encoding, width, check },
    )
}

proptest! {
    #![proptest_config(super::seeded())]

    #[test]
    fn every_common_text_that_brute_force_finds_is_foreseen(a in small_forms(), b in small_forms()) {
        let printed = |form: &Form| -> std::collections::HashMap<String, u128> {
            let text = |value| {
                let mut text = String::new();
                form.write(value, &mut text).ok().map(|()| (text, value))
            };
            (0..1200).map_while(text).collect()
        };
        let theirs = printed(&b);
        for (text, value) in printed(&a) {
            if let Some(other) = theirs.get(&text) {
                prop_assert!(a.may_print_like(&b), "{text}");
                prop_assert!(value == *other || !a.reads_like(&b), "{text}");
            }
        }
    }
}
