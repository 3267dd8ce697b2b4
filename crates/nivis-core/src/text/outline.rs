//! Outlines, by which two formats are shown never to print the same text.

/// The texts of one length that a format may print, as the bytes allowed at each place.
///
/// It allows more than is ever printed, such as a 13th month or a wrong check digit. Outlines that
/// do not meet therefore have no text in common, while those that meet may still have none.
#[derive(Default)]
pub(crate) struct Outline<'a>(Vec<&'a [u8]>);

impl<'a> Outline<'a> {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn push_text(&mut self, text: &'a str) {
        self.0.extend(text.as_bytes().chunks(1));
    }

    pub fn push_any(&mut self, alphabet: &'a [u8], count: usize) {
        self.0.extend(std::iter::repeat_n(alphabet, count));
    }

    /// Whether some text fits both.
    pub fn meets(&self, other: &Outline<'_>) -> bool {
        let mut places = self.0.iter().zip(&other.0);
        self.len() == other.len() && places.all(|(a, b)| a.iter().any(|byte| b.contains(byte)))
    }
}
