//! What the word before a number says of it: a JSON key, a column, a parameter or plain prose.

/// How far back a label is looked for.
const REACH_BYTES: usize = 96;

/// The last words of labels. A plural counts too.
const IDS: &str =
    "id uuid guid ulid oid key pk entry no number num sn serial ref order invoice user";
const TIMES: &str = "time timestamp ts at date ns nano nanosecond us micro microsecond ms milli \
                     tick mtime ctime atime deadline expire expiry epoch";
const OTHERS: &str = "card pan phone mobile tel imei iccid amount balance price wei hash hashcode \
                      md5 sha checksum crc crc64 etag digest fingerprint signature sign seed nonce \
                      salt random offset inode size byte duration elapsed";
/// How labels end, without their punctuation. These go before the last words.
const OTHER_ENDINGS: &str = "traceid spanid idcard idno idnumber cardno cardnum cardnumber nationalid \
                             phoneno phonenumber 身份证 身份证号 身份证号码 证件号 证件号码 卡号 银行卡 \
                             手机 手机号 手机号码 电话 电话号码 金额 余额 哈希 哈希值 签名";
const TIME_ENDINGS: &str = "time timestamp 时间 时间戳 纳秒 微秒";
const ID_ENDINGS: &str = "id ids 号 号码 键 订单 用户";
/// Words that stand between a label and its number.
const LINKS: [&str; 5] = ["in", "is", "of", "was", "eq"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Label {
    #[default]
    None,
    Id,
    Time,
    /// A card, a phone, an amount, a hash or the like.
    Other,
}

/// Finds labels from left to right. All items of a list, as in `ids: [1, 2]`, have its label.
#[derive(Default)]
pub(super) struct Labels {
    /// The last label that was asked for, if a list begins after it or goes on.
    asked: Option<Label>,
    /// The label of an open list, and where its last item ended.
    list: Option<(Label, usize)>,
}

impl Labels {
    /// The label of the word that starts at `start`.
    pub fn before(&mut self, text: &str, start: usize) -> Label {
        if let Some((label, end)) = self.list
            && text[end..start].chars().all(|c| ", \"'\\L".contains(c))
        {
            return *self.asked.insert(label);
        }
        let before = &text[text.ceil_char_boundary(start.saturating_sub(REACH_BYTES))..start];
        let (mut rest, mut word, gap) = last_word(before);
        let mut gap = gap.to_owned();
        if LINKS.iter().any(|link| word.eq_ignore_ascii_case(link)) {
            let (earlier, label, more) = last_word(rest);
            (rest, word) = (earlier, label);
            gap.push_str(more);
        }
        let label = match classify(word) {
            _ if gap.contains([',', ';', '|', '\t', '，', '；', '。']) => Label::None,
            // As in `/cards/123`.
            _ if gap == "/" => Label::Id,
            // As in "card number" and "trace id".
            Label::Id
                if ends_with(&fold(&format!("{}{word}", last_word(rest).1)), OTHER_ENDINGS) =>
            {
                Label::Other
            }
            label => label,
        };
        (self.asked, self.list) = (gap.contains(['[', '(']).then_some(label), None);
        label
    }

    /// Notes that the word which was last asked about ends at `end`.
    pub fn passed(&mut self, end: usize) {
        self.list = self.asked.map(|label| (label, end));
    }
}

/// Splits a text into what precedes its last word, that word, and the punctuation after it.
fn last_word(text: &str) -> (&str, &str, &str) {
    let head = text.trim_end_matches(|c: char| !c.is_alphanumeric() || matches!(c, '为' | '是'));
    let rest = head.trim_end_matches(|c: char| c.is_alphanumeric() || matches!(c, '_' | '-' | '.'));
    (rest, &head[rest.len()..], &text[head.len()..])
}

fn fold(word: &str) -> String {
    word.chars().filter(|c| c.is_alphanumeric()).map(|c| c.to_ascii_lowercase()).collect()
}

fn ends_with(folded: &str, endings: &str) -> bool {
    endings.split(' ').any(|ending| folded.ends_with(ending))
}

fn classify(word: &str) -> Label {
    let part = word.rsplit(|c: char| !c.is_ascii_alphanumeric()).next().unwrap_or_default();
    let is_hump = |pair: &[u8]| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase();
    let last = fold(&part[part.as_bytes().windows(2).rposition(is_hump).map_or(0, |at| at + 1)..]);
    let is_in =
        |words: &str| words.split(' ').any(|it| it == last || Some(it) == last.strip_suffix('s'));
    let folded = fold(word);
    if is_in(OTHERS) || ends_with(&folded, OTHER_ENDINGS) {
        Label::Other
    } else if is_in(TIMES) || ends_with(&folded, TIME_ENDINGS) {
        Label::Time
    } else if is_in(IDS) || ends_with(&folded, ID_ENDINGS) {
        Label::Id
    } else {
        Label::None
    }
}
