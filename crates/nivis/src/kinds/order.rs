//! The `order` kind: a readable number from a pattern, on the window protocol.

use std::fmt;
use std::sync::Arc;

use nivis_core::decode::Decoded;
use nivis_core::pattern::{CLASSIC_ORDER, MAX_ORDER_LEN, Pattern, Purpose, Stamp, Template};
use nivis_core::time::UnixMs;
use nivis_core::zone::Zone;
use nivis_core::{Result, bail};

use super::{Needs, Recipe, Space};
use crate::config::Section;
use crate::generator::{Details, Source};
use crate::grant::window::{Geometry, WindowConfig, WindowDriver};
use crate::grant::{Draw, Ticket};
use crate::host::clock::{Clock, SystemClock};
use crate::host::wait::{BoxFuture, Wait, block_on};
use crate::kinds::Context;
use crate::kinds::definition::Definition;
use crate::{Ids, Status};

/// A run's payload is its stamp, then its first sequence.
const WORDS: usize = size_of::<Stamp>() / size_of::<u64>() + 1;

fn pack(stamp: Stamp, sequence: u64) -> [u64; WORDS] {
    std::array::from_fn(|word| stamp.get(word).copied().unwrap_or(sequence))
}

/// Issues readable numbers of one length, made of a date, a worker id, a key and a sequence.
///
/// A `key` of `None` means the generator's `default_key`. One that is wider than its field, or that
/// the pattern has no field for, is an error. Calls wait as those of a
/// [`Snowflake`](crate::Snowflake) do.
///
/// ```
/// # let folder = tempfile::tempdir().unwrap();
/// # let nivis = nivis::Nivis::open(&format!("sqlite:{}/ids.db", folder.path().display()))?;
/// let orders = nivis.order("order")?;
/// let number = orders.next_id(Some(42))?;
/// assert_eq!((number.len(), &number[17..21]), (25, "0042"));
///
/// let mut buffer = [0; nivis::Order::MAX_LEN];
/// assert!(orders.next_into(Some(42), &mut buffer)? > number.as_bytes());
/// # Ok::<(), nivis::Error>(())
/// ```
#[derive(Clone)]
pub struct Order {
    driver: WindowDriver<WORDS>,
    template: Template,
    default_key: u64,
}

impl Order {
    /// The most bytes in the number of any pattern.
    pub const MAX_LEN: usize = MAX_ORDER_LEN;

    fn new(driver: WindowDriver<WORDS>, template: Template, default_key: u64) -> Self {
        Self { driver, template, default_key }
    }

    /// The next number.
    pub fn next_id(&self, key: Option<u64>) -> Result<String> {
        Ok(as_text(self.next_into(key, &mut [0; Self::MAX_LEN])?).to_owned())
    }

    /// Like [`next_id`](Self::next_id), but yields where that would block.
    pub async fn next_id_async(&self, key: Option<u64>) -> Result<String> {
        let mut number = [String::new()];
        self.fill_async(key, &mut number).await?;
        Ok(std::mem::take(&mut number[0]))
    }

    /// Writes the next number as UTF-8 at the start of `buffer` and returns it, without allocating.
    #[inline]
    pub fn next_into<'a>(
        &self,
        key: Option<u64>,
        buffer: &'a mut [u8; Self::MAX_LEN],
    ) -> Result<&'a [u8]> {
        let key = self.checked(key)?;
        match self.driver.draw() {
            Ok(draw) => Ok(self.write(&draw, 0, key, buffer)),
            Err(ticket) => self.next_slowly(ticket, key, buffer),
        }
    }

    #[cold]
    #[inline(never)]
    fn next_slowly<'a>(
        &self,
        ticket: Ticket,
        key: u64,
        buffer: &'a mut [u8; Self::MAX_LEN],
    ) -> Result<&'a [u8]> {
        Ok(self.write(&self.driver.draw_slowly(ticket)?, 0, key, buffer))
    }

    /// Replaces each of `numbers` with a new one, reusing its memory. After an error, use none.
    pub fn fill(&self, key: Option<u64>, numbers: &mut [String]) -> Result<()> {
        block_on(self.fill_with(key, numbers, Wait::blocking(self.driver.timeout())))
    }

    /// Like [`fill`](Self::fill), but yields where that would block.
    pub async fn fill_async(&self, key: Option<u64>, numbers: &mut [String]) -> Result<()> {
        self.fill_with(key, numbers, Wait::yielding(self.driver.timeout())).await
    }

    /// Whether it can issue, and what it holds. This does not touch the store.
    pub fn status(&self) -> Status {
        self.driver.status()
    }

    async fn fill_with(&self, key: Option<u64>, numbers: &mut [String], wait: Wait) -> Result<()> {
        self.each(numbers.len(), key, wait, |at, number| {
            as_text(number).clone_into(&mut numbers[at])
        })
        .await
    }

    /// Hands `count` new numbers to `take`, each with its place in the batch.
    async fn each(
        &self,
        count: usize,
        key: Option<u64>,
        mut wait: Wait,
        mut take: impl FnMut(usize, &[u8]),
    ) -> Result<()> {
        let (key, mut buffer, mut done) = (self.checked(key)?, [0; Self::MAX_LEN], 0);
        while done < count {
            let draw = self.driver.draw_waiting((count - done) as u64, &mut wait).await?;
            for offset in 0..draw.count {
                take(done, self.write(&draw, offset, key, &mut buffer));
                done += 1;
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn checked(&self, key: Option<u64>) -> Result<u64> {
        key.map_or(Ok(self.default_key), |key| self.template.check_key(key))
    }

    #[inline(always)]
    fn write<'a>(
        &self,
        draw: &Draw<WORDS>,
        offset: u64,
        key: u64,
        buffer: &'a mut [u8; Self::MAX_LEN],
    ) -> &'a [u8] {
        let [stamp @ .., first] = &draw.payload;
        self.template.write(stamp, key, first + draw.index + offset, buffer)
    }
}

fn as_text(number: &[u8]) -> &str {
    str::from_utf8(number).expect("digits replace only digits")
}

impl Source for Order {
    fn issue<'a>(
        &'a self,
        count: usize,
        details: Details<'a>,
        out: &'a mut Ids,
        wait: Wait,
    ) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let key = details.key.map(|key| self.template.parse_key(key)).transpose()?;
            // Gathered as bytes, so that one pass checks the whole batch's UTF-8.
            let mut lines = std::mem::take(out.lines_mut()).into_bytes();
            lines.reserve(count * (self.template.length() + 1));
            let push = |_, number: &[u8]| {
                lines.extend_from_slice(number);
                lines.push(b'\n');
            };
            self.each(count, key, wait, push).await?;
            *out.lines_mut() = String::from_utf8(lines).expect("digits replace only digits");
            Ok(())
        })
    }

    fn status(&self) -> Status {
        self.driver.status()
    }

    fn close(&self) {
        self.driver.close();
    }
}

impl fmt::Debug for Order {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Order({})", self.template.pattern())
    }
}

/// With a longer tick, a number dated one tick early is misdated in a way that people notice.
const LONGEST_BORROWED_TICK_MS: i64 = 1000;

const SUCCESSOR: &str = "copy its settings to a new generator name with {yyyy} for {yy}, and add \
                         `space` with the old name unless it has one";

pub(super) fn read(section: &mut Section<'_>) -> Result<Box<dyn Recipe>> {
    let parse = |text: &str| Pattern::parse(text, Purpose::Order);
    let pattern = section.parsed("pattern", parse)?.map_or_else(|| parse(CLASSIC_ORDER), Ok)?;
    let steady = |text: &str| Zone::parse(text)?.steady_from(SystemClock.wall());
    let zone = section.parsed("timezone", steady)?.unwrap_or(Zone::UTC);
    let lifetime = pattern.lifetime(&zone)?;
    let geometry = Geometry {
        epoch: lifetime.start,
        tick_ms: pattern.tick_ms().expect("an order pattern goes down to the day"),
        end: lifetime.end,
        workers: pattern.worker_count(),
        sequences: pattern.max_sequence() + 1,
    };
    let template = Template::new(pattern);
    let default_key = section.parsed("default_key", |key| template.parse_key(key))?.unwrap_or(0);

    let mut window = WindowConfig::read(section, geometry, 0..=geometry.workers - 1)?;
    window.rules.successor = SUCCESSOR.to_owned();
    if window.rules.lanes > 1 && !template.pattern().has_worker_between_date_and_sequence() {
        let problem = "lanes need {worker} between the date and {seq}; use 1 lane, or move it";
        return Err(section.error("lanes", problem));
    }
    if geometry.tick_ms > LONGEST_BORROWED_TICK_MS {
        let is_unset = |key| !section.keys().contains(&key);
        window.rules.random_start &= !is_unset("sequence_start");
        if is_unset("max_lead") {
            window.rules.max_lead_ms = 0;
        }
    }
    Ok(Box::new(OrderRecipe { template, zone, default_key, window }))
}

struct OrderRecipe {
    template: Template,
    /// A fixed offset, so that new zone data can never bring a local time round again.
    zone: Zone,
    default_key: u64,
    window: WindowConfig,
}

impl Recipe for OrderRecipe {
    fn needs(&self) -> Needs {
        Needs::Windows
    }

    fn definition(&self) -> Result<Definition> {
        Ok(Definition::default()
            .with("pattern", self.template.pattern())
            .with("timezone", &self.zone))
    }

    fn check(&self, now: UnixMs) -> Result<()> {
        let Geometry { epoch, end, .. } = self.window.rules.geometry;
        if now < epoch {
            bail!(Clock, "the clock reads {now}, and order numbers begin at {epoch}; set it right");
        }
        if now >= end {
            bail!(Exhausted, "its year field ran out at {end}; {SUCCESSOR}");
        }
        Ok(())
    }

    fn start(&self, name: &str, space: &Space, context: &Arc<Context>) -> Result<Arc<dyn Source>> {
        let (template, zone) = (self.template.clone(), self.zone.clone());
        let driver = WindowDriver::start(
            name,
            &space.name,
            context.stores.window_watch()?,
            &context.host,
            &self.window.within(context.stores.region())?,
            move |span| Ok(pack(template.stamp(&zone, span.tick, span.worker)?, span.sequence)),
        )?;
        Ok(Arc::new(Order::new(driver, self.template.clone(), self.default_key)))
    }

    fn decode(&self, text: &str) -> Result<Decoded> {
        self.template.pattern().decode(text, &self.zone)
    }

    fn window(&self) -> Option<&WindowConfig> {
        Some(&self.window)
    }
}
