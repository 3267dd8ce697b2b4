//! The steps from a generator's settings to a running generator: finding its space, agreeing with
//! the store, and starting.

use std::sync::Arc;

use nivis_core::error::nearest;
use nivis_core::{Error, Result, bail, error};

use super::definition::{Definition, SEPARATE, SPACE};
use super::{Context, Counted, Needs, Recipe, SerialRecipe, Sharer, Space, space};
use crate::generator::Source;
use crate::grant::range::Plan;
use crate::store::{CounterKind, Store};

/// A recipe, the name of its kind, and its space.
#[derive(Clone)]
pub(crate) struct Defined {
    pub kind: &'static str,
    pub recipe: Arc<dyn Recipe>,
    /// The generator's own name, unless `space` gives another.
    pub space: String,
    /// For a joiner, the generators of this configuration that are in its space or have its name.
    pub kin: Arc<[(String, Defined)]>,
}

impl Defined {
    /// Its settings, if it is a serial.
    pub fn serial(&self) -> Option<&SerialRecipe> {
        match self.recipe.counted()? {
            Counted::Serial(serial) => Some(serial),
            Counted::Segment(_) => None,
        }
    }

    /// What is recorded for it as the founder of a space.
    fn own_definition(&self) -> Result<Definition> {
        Ok(self.recipe.definition()?.with("kind", self.kind))
    }

    fn definition(&self, name: &str) -> Result<Definition> {
        let own = self.own_definition()?;
        Ok(if self.joins(name) { own.without(SEPARATE).with(SPACE, &self.space) } else { own })
    }

    /// Whether, under `name`, it is a generator in another's space.
    fn joins(&self, name: &str) -> bool {
        self.space != name && self.recipe.needs() != Needs::Nothing
    }

    /// The stores that keep its definition. Every kind that can uses the main one, so that a name
    /// cannot be one kind there and another in the window store.
    fn recorded_in(&self, name: &str, context: &Context) -> Result<Vec<Store>> {
        let needs = self.recipe.needs();
        if needs == Needs::Nothing {
            return Ok(Vec::new());
        }
        let main = context.stores.main()?;
        let elsewhere = needs == Needs::Windows && context.stores.has_window_store();
        let can_do_without = elsewhere || (needs == Needs::PlainCounter && !self.joins(name));
        let main = (main.keeps_records() || !can_do_without).then_some(main);
        Ok(main
            .into_iter()
            .chain(elsewhere.then(|| context.stores.windows()).transpose()?)
            .collect())
    }

    /// Its space. Refuses one that is unknown, or that it cannot share with the founder.
    pub fn find_space(&self, name: &str, context: &Context) -> Result<Space> {
        Ok(self.space_of(&self.founding(name, context)?))
    }

    fn space_of(&self, founding: &Definition) -> Space {
        Space { name: self.space.clone(), is_separate: founding.get(SEPARATE).is_some() }
    }

    /// The definition of its space's founder, as it is recorded or is about to be.
    fn founding(&self, name: &str, context: &Context) -> Result<Definition> {
        let (own, space) = (self.own_definition()?, self.space.as_str());
        if !self.joins(name) {
            return Ok(own);
        }
        // Looked for first: a generator records its definition before it makes its counter.
        let is_tag = self.kind == "segment" && has_tag(context, space)?;
        let stores = self.recorded_in(name, context)?;
        let recorded = stores.iter().find_map(|store| Definition::read(store, space).transpose());
        let namesake = self.kin.iter().find(|(name, _)| name == space).map(|(_, its)| its);
        let sharer = self.kin.first().filter(|_| self.kin.len() > 1);
        let plain = Definition::default().with("kind", "segment");
        let founding = match (recorded.transpose()?, namesake, sharer) {
            (Some(recorded), ..) => recorded,
            (None, Some(namesake), _) => {
                let founding = namesake.definition(space)?;
                // A namesake whose own texts look like the tag's plain numbers has accepted that.
                if is_tag && founding.obstacle(&plain).is_none() {
                    space::check_beside(&own, space, space, &plain)?;
                }
                founding
            }
            // A tag without a definition, such as Leaf's, issues plain numbers.
            _ if is_tag => plain,
            (.., Some((_, sharer))) => sharer.own_definition()?,
            (.., None) => return Err(self.unknown_space(&stores)),
        };
        self.check_founding(&founding).map(|()| founding)
    }

    fn check_founding(&self, founding: &Definition) -> Result<()> {
        let (own, space) = (self.own_definition()?, self.space.as_str());
        if let Some(root) = founding.get(SPACE) {
            bail!(Conflict, "{space:?} is itself in the space {root:?}; set space = {root:?}");
        }
        if own.get(SEPARATE).is_some() && founding.get(SEPARATE).is_none() {
            bail!(Conflict, "the space {space:?} has no separate counters; remove `separate`");
        }
        space::check_beside(&own, space, space, founding)
    }

    fn unknown_space(&self, stores: &[Store]) -> Error {
        let known = stores.iter().flat_map(|store| Definition::all(store).unwrap_or_default());
        let known: Vec<_> = known.map(|(name, _)| name).collect();
        let near = nearest(&self.space, known.iter().map(String::as_str));
        error!(
            Conflict,
            "neither this configuration nor the store knows the space {:?}, so it would start from \
             the beginning{}; name the generator or tag that it continues, or remove `space` if it \
             continues none; if the store was emptied, recover it and define that generator again",
            self.space,
            near.map(|near| format!(" (did you mean {near:?}?)")).unwrap_or_default()
        )
    }

    /// Compares it with the store's definitions, and with `record` adds those that are missing.
    fn agree(&self, name: &str, context: &Context, record: bool) -> Result<Space> {
        let (ours, stores) = (self.definition(name)?, self.recorded_in(name, context)?);
        let mut lacking = Vec::new();
        for store in &stores {
            match Definition::read(store, name)? {
                Some(recorded) => ours.agree_with(&recorded, name)?,
                None => lacking.push(store),
            }
            // A joiner may find its tag already open, and would then not be asked for its ordering.
            if let Some(counted) = self.recipe.counted().filter(|_| !record || self.joins(name)) {
                counted.check_ordering(store, &self.space)?;
            }
        }
        let mut founding = self.founding(name, context)?;
        for store in lacking {
            if self.joins(name) && self.kind == "segment" && has_tag(context, name)? {
                bail!(
                    Conflict,
                    "the tag {name:?} has a count of its own, which the space {:?} knows nothing \
                     of; remove `space`",
                    self.space
                );
            }
            if let Some(serial) = self.serial() {
                let space = self.space_of(&founding);
                serial.check_new(store, &space)?;
                // A joiner records its founder too.
                if let Some(founder) = founding.pattern().filter(|_| self.joins(name)) {
                    Sharer::check_resets(&founder, store, &space).map_err(|cause| {
                        cause.context(format_args!("its space {:?}", space.name))
                    })?;
                }
            }
            match (self.joins(name), record) {
                (false, false) => {}
                (false, true) => ours.agree_with(&ours.record(store, name)?, name)?,
                (true, false) => {
                    space::check_members(&ours, &self.space, store)?;
                    // Of two joiners that clash, whichever starts second would be refused.
                    for (other, its) in self.kin.iter().filter(|(other, _)| *other != self.space) {
                        if let Ok(theirs) = its.own_definition() {
                            space::check_beside(&ours, &self.space, other, &theirs)?;
                        }
                    }
                }
                (true, true) => {
                    // Another node may have begun the space meanwhile, with other settings.
                    founding = founding.record(store, &self.space)?;
                    self.check_founding(&founding)?;
                    ours.agree_with(&space::admit(&ours, name, &self.space, store)?, name)?;
                }
            }
            if record {
                space::warn_of_serials(&ours, name, &self.space_of(&founding), store)?;
            }
        }
        let space = self.space_of(&founding);
        if let (false, Some(store)) = (record, stores.first()) {
            space::warn_of_serials(&ours, name, &space, store)?;
        }
        Ok(space)
    }

    /// Refuses settings that the store would not record, without writing anything.
    pub fn check_definition(&self, name: &str, context: &Context) -> Result<()> {
        self.agree(name, context, false).map(drop)
    }

    /// Refuses settings that leave it no worker id or no value to issue. This touches no store.
    pub fn check_share(&self, context: &Context) -> Result<()> {
        self.recipe.window().map(|window| window.within(context.stores.region())).transpose()?;
        let tag = (self.kind == "segment").then_some(Counted::Segment(Plan::SEGMENT));
        let plan = self.recipe.counted().or(tag).map(|counted| counted.plan());
        let stride = plan.map(|(kind, plan)| context.ranges.stride(kind, &plan)).transpose()?;
        stride.unwrap_or_default().check_ledger(self.serial().is_some_and(|it| it.has_ledger))
    }

    /// Refuses what cannot issue now, or in the region of its stores.
    fn admit(&self, context: &Context) -> Result<()> {
        self.recipe.check(context.host.clock.wall())?;
        self.check_share(context)?;
        match self.recipe.needs() {
            Needs::Nothing if self.kind != "segment" => Ok(()),
            needs => context.stores.admit(needs == Needs::Windows),
        }
    }

    /// Whether some node has started a generator of this name.
    pub fn is_recorded(&self, name: &str, context: &Context) -> bool {
        let stores = self.recorded_in(name, context).unwrap_or_default();
        stores.iter().any(|store| matches!(Definition::read(store, name), Ok(Some(_))))
    }

    /// Refuses what [`start`](Self::start) would, without writing anything.
    pub fn check(&self, name: &str, context: &Context) -> Result<()> {
        self.admit(context)?;
        self.check_definition(name, context)
    }

    /// Checks the settings, records the definition, and starts issuing.
    pub fn start(&self, name: &str, context: &Arc<Context>) -> Result<Arc<dyn Source>> {
        self.admit(context)?;
        if self.recipe.needs() == Needs::Windows {
            crate::grant::window::home::record(&context.stores)?;
        }
        self.recipe.start(name, &self.agree(name, context, true)?, context)
    }
}

fn has_tag(context: &Context, tag: &str) -> Result<bool> {
    Ok(context.stores.main()?.counter(CounterKind::Segment, tag)?.is_some())
}
