//! The settings of a Snowflake generator, which `gene` shares.

use std::sync::Arc;
use std::time::Duration;

use nivis_core::decode::{self, Decoded};
use nivis_core::layout::{Layout, Parts, Role};
use nivis_core::time::{UnixMs, parse_epoch};
use nivis_core::{Result, error};

use super::Snowflake;
use crate::Settings;
use crate::config::Section;
use crate::generator::Source;
use crate::grant::window::{Geometry, Span, WindowConfig, WindowDriver};
use crate::kinds::Context;
use crate::kinds::definition::Definition;
use crate::kinds::{Needs, Recipe, Space};

pub(crate) fn read(section: &mut Section<'_>) -> Result<Box<dyn Recipe>> {
    let packed = Packed::read(section, Layout::default())?;
    if packed.layout.gene_bits() > 0 {
        let problem = "this layout has a gene, which needs a key; set kind = \"gene\"";
        return Err(section.error("layout", problem));
    }
    Ok(Box::new(packed))
}

/// The settings of IDs that a [`Layout`] packs into one integer.
pub(crate) struct Packed {
    pub layout: Layout,
    pub window: WindowConfig,
    above: Option<u64>,
}

impl Packed {
    pub fn read(section: &mut Section<'_>, default: Layout) -> Result<Self> {
        let layout = read_layout(section, default)?;
        let geometry = Geometry {
            epoch: layout.epoch(),
            tick_ms: layout.tick_ms(),
            end: layout.end(),
            workers: layout.worker_count(),
            sequences: layout.sequence_count(),
        };
        let allowed = read_datacenter(section, &layout)?;
        let mut window = WindowConfig::read(section, geometry, allowed)?;
        let between = |shift| layout.sorts_by_time() && shift > layout.sequence_shift();
        let mut worker_fields = layout.fields().iter().filter(|field| field.role() == Role::Worker);
        if window.rules.lanes > 1 && !worker_fields.all(|field| between(field.shift())) {
            let problem = format!(
                "lanes need every worker field between time and sequence, and the layout is \
                 {layout}; use 1 lane, or another layout"
            );
            return Err(section.error("lanes", problem));
        }
        let above = section.parsed("above", |text| {
            let id = decode::parse_integer(text)?;
            window.rules.first_tick = time_of(id, &layout)? + layout.tick_ms();
            Ok(id)
        })?;
        window.rules.successor = layout.successor();
        Ok(Self { layout, window, above })
    }

    /// The settings that keep a built-in generator to this one's worker ids, and above its `above`.
    /// There are none if `layout`, the built-in's, has its worker id in other bits.
    pub fn fence(&self, layout: &Layout) -> Settings {
        let mut fence = Settings::new();
        if layout.mask(Role::Worker) != self.layout.mask(Role::Worker) {
            return fence;
        }
        let (low, high) = self.window.rules.workers.clone().into_inner();
        fence = if self.window.rules.pinned {
            let size = layout.field("worker").map_or(1, |field| field.max() + 1);
            fence.set("datacenter", low / size).set("worker", low % size)
        } else {
            fence.set("worker_range", [low, high])
        };
        self.above.into_iter().fold(fence, |fence, above| fence.set("above", above))
    }

    /// Starts a driver whose payload is the first ID of a run, with a gene of 0.
    pub fn driver(&self, name: &str, space: &Space, context: &Context) -> Result<WindowDriver<1>> {
        if let Some(warning) = self.layout.end_warning(context.host.clock.wall()) {
            tracing::warn!(generator = name, "{warning}");
        }
        let (layout, mut window) =
            (self.layout.clone(), self.window.within(context.stores.region())?);
        context.leaf.make_way(name, &layout, &mut window)?;
        WindowDriver::start(
            name,
            &space.name,
            context.stores.window_watch()?,
            &context.host,
            &window,
            move |Span { tick, worker, sequence, .. }| {
                Ok([layout.compose(Parts { time: tick, worker, sequence, gene: 0 })?])
            },
        )
    }
}

fn read_layout(section: &mut Section<'_>, default: Layout) -> Result<Layout> {
    let layout = section.parsed("layout", Layout::parse)?.unwrap_or(default);
    let with_epoch = |text: &str| layout.clone().with_epoch(parse_epoch(text)?);
    let layout = section.parsed("epoch", with_epoch)?.unwrap_or(layout);
    let tick = section.duration("tick")?.unwrap_or(Duration::from_millis(layout.tick_ms() as u64));
    let layout = layout.with_tick(tick).map_err(|problem| section.error("tick", problem))?;
    // At its own epoch a layout is neither early nor used up, so only its shape is judged.
    layout.check_issuable(layout.epoch()).map_err(|problem| section.error("layout", problem))?;
    Ok(layout)
}

/// The worker ids of the configured datacenter, or all of them.
fn read_datacenter(
    section: &mut Section<'_>,
    layout: &Layout,
) -> Result<std::ops::RangeInclusive<u64>> {
    let highest = layout.fields().iter().find(|field| field.role() == Role::Worker);
    let Some(field) = highest.filter(|field| field.name() == "datacenter") else {
        if section.value("datacenter").is_some() {
            let problem = format!(
                "the layout {layout} does not begin its worker id with a field of this name; \
                 use worker_range"
            );
            return Err(section.error("datacenter", problem));
        }
        return Ok(0..=layout.worker_count() - 1);
    };
    let size = layout.worker_count() >> field.bits();
    // `worker` fills its own field, so pinning one without a datacenter means datacenter 0.
    let implied = section.keys().contains(&"worker").then_some(0);
    Ok(match section.integer("datacenter", 0..=field.max())?.or(implied) {
        Some(datacenter) => datacenter * size..=(datacenter + 1) * size - 1,
        None => 0..=layout.worker_count() - 1,
    })
}

/// The time inside the ID that `above` names.
fn time_of(id: u64, layout: &Layout) -> Result<UnixMs> {
    if !layout.sorts_by_time() {
        return Err(error!(Config, "needs a layout that begins with time; remove it, or reorder"));
    }
    let time = layout.decompose(id)?.time;
    if time + layout.tick_ms() >= layout.end() {
        return Err(error!(Config, "no ID of this layout is above {id}; check it, or the layout"));
    }
    Ok(time)
}

impl Recipe for Packed {
    fn needs(&self) -> Needs {
        Needs::Windows
    }

    fn definition(&self) -> Result<Definition> {
        Ok(Definition::default()
            .with("layout", &self.layout)
            .with("epoch", self.layout.epoch().0)
            .with("tick", format!("{}ms", self.layout.tick_ms())))
    }

    fn check(&self, now: UnixMs) -> Result<()> {
        self.layout.check_issuable(now)
    }

    fn start(&self, name: &str, space: &Space, context: &Arc<Context>) -> Result<Arc<dyn Source>> {
        Ok(Arc::new(Snowflake::new(self.driver(name, space, context)?, self.layout.clone())))
    }

    fn decode(&self, text: &str) -> Result<Decoded> {
        decode::integer(decode::parse_integer(text)?, &self.layout)
    }

    fn layout(&self) -> Option<&Layout> {
        Some(&self.layout)
    }

    fn packed(&self) -> Option<&Packed> {
        Some(self)
    }
}
