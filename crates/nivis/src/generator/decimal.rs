//! Prints integers in decimal, each followed by a separator such as a line feed.
//!
//! The IDs of a batch mostly differ only in their last three digits. So a number is formatted in
//! full only when its other digits change. Otherwise the line before it is copied, and the last
//! three digits come from a table. `nivis-bench pipe` shows what this saves over plain `itoa`.

/// The longest `u64` takes 20 bytes, and a separator at most 4. Copying a fixed size is faster.
const LINE: usize = 24;

/// Each number below 1,000 as three digits and a spare byte.
static ENDINGS: [[u8; 4]; 1000] = {
    let mut endings = [[0; 4]; 1000];
    let mut n = 0;
    while n < 1000 {
        endings[n][0] = b'0' + (n / 100) as u8;
        endings[n][1] = b'0' + (n / 10 % 10) as u8;
        endings[n][2] = b'0' + (n % 10) as u8;
        n += 1;
    }
    endings
};

pub(super) fn write<const N: usize>(numbers: &[u64], after: &[u8; N], out: &mut Vec<u8>) {
    const { assert!(N >= 1 && 20 + N <= LINE) };
    let mut end = out.len();
    out.resize(end + numbers.len() * (20 + N) + LINE, 0);
    let mut digits = itoa::Buffer::new();
    // `line[..length]` is the last number that was formatted in full, and `thousand` is that number
    // rounded down to a multiple of 1,000.
    let (mut line, mut length, mut thousand) = ([0; LINE], 0, None::<u64>);
    for &number in numbers {
        let offset = thousand.and_then(|thousand| number.checked_sub(thousand));
        if let Some(ending) = offset.and_then(|offset| ENDINGS.get(usize::try_from(offset).ok()?)) {
            let room = &mut out[end..end + LINE];
            room.copy_from_slice(&line);
            let ending = u32::from_le_bytes(*ending) | u32::from(after[0]) << 24;
            room[length - N - 3..][..4].copy_from_slice(&ending.to_le_bytes());
        } else {
            let text = digits.format(number).as_bytes();
            line[..text.len()].copy_from_slice(text);
            length = text.len() + N;
            line[text.len()..length].copy_from_slice(after);
            thousand = (number >= 1000).then(|| number - number % 1000);
            out[end..end + LINE].copy_from_slice(&line);
        }
        end += length;
    }
    out.truncate(end);
}

#[cfg(test)]
mod tests {
    #[test]
    fn prints_what_the_standard_library_prints() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut numbers: Vec<u64> = (0..2100).chain(u64::MAX - 1200..=u64::MAX).collect();
        for power in 1..20 {
            numbers.extend(10u64.pow(power) - 3..10u64.pow(power) + 3);
        }
        for _ in 0..2000 {
            let base = random.u64(..) >> random.u32(1..64);
            numbers.extend((0..5).map(|_| base + random.u64(..1500)));
        }
        let mut printed = b"before\n".to_vec();
        super::write(&numbers, b"\n", &mut printed);
        let plain: String = numbers.iter().map(|number| format!("{number}\n")).collect();
        assert_eq!(String::from_utf8(printed).unwrap(), format!("before\n{plain}"));
        let mut printed = Vec::new();
        super::write(&numbers, b"abcd", &mut printed);
        assert_eq!(String::from_utf8(printed).unwrap(), plain.replace('\n', "abcd"));
    }
}
