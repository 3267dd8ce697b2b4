//! When a raise is so large that it is more likely a slip than meant.

use crate::{Result, bail};

/// A raise may skip this many tenths of what is left. That lets through any value that a counter
/// takes over from another system, Snowflake IDs included.
const TENTHS: i128 = 9;

/// Refuses to take `what` from one value `to` another if that skips nearly all that is left below its
/// `end`. The `remedy` says how to confirm it.
pub fn check_leap(what: &str, (from, to): (i64, i64), end: i64, remedy: &str) -> Result<()> {
    let [from, to, end] = [from, to, end].map(i128::from);
    let limit = from + (end - from) * TENTHS / 10;
    if to > limit.max(from) {
        bail!(
            InvalidInput,
            "raising {what} from {from} to {to} would leave it {} of {} values, and nothing lowers \
             a counter; nothing was changed; give at most {limit}, or {remedy}",
            (end - to).max(0),
            end - from
        );
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_raise_over_nine_tenths_of_the_rest_is_refused() {
        let passes = |from, to, end| super::check_leap("it", (from, to), end, "confirm").is_ok();
        for to in [5_000_000_000, 2_138_000_000_000_000_000, 8_301_034_833_169_298_226] {
            assert!(passes(1, to, i64::MAX), "{to}");
        }
        for to in [8_301_034_833_169_298_227, i64::MAX - 1, i64::MAX] {
            assert!(!passes(1, to, i64::MAX), "{to}");
        }
        assert!(passes(1, 9000, 10_000) && !passes(1, 9001, 10_000));
        assert!(passes(9990, 9999, 10_000) && passes(10_500, 10_500, 10_000));
        assert!(!passes(i64::MIN, i64::MAX, i64::MAX));
    }
}
