//! Asking for a generator as the type of its kind.

use nivis_core::Result;

use crate::{Gene, Nivis, Order, Segment, Serial, Snowflake};

impl Nivis {
    /// The Snowflake generator `name`. Asking twice shares one generator.
    ///
    /// The first call claims a worker id, and blocks as [`generator`](Self::generator) does.
    pub fn snowflake(&self, name: &str) -> Result<Snowflake> {
        Ok(Snowflake::clone(&*self.generator(name)?.source("snowflake")?))
    }

    /// Like [`snowflake`](Self::snowflake), but yields where that would block.
    pub async fn snowflake_async(&self, name: &str) -> Result<Snowflake> {
        Ok(Snowflake::clone(&*self.generator_async(name).await?.source("snowflake")?))
    }

    /// The gene generator `name`. Asking twice shares one generator.
    ///
    /// The first call claims a worker id, and blocks as [`generator`](Self::generator) does.
    pub fn gene(&self, name: &str) -> Result<Gene> {
        Ok(Gene::clone(&*self.generator(name)?.source("gene")?))
    }

    /// Like [`gene`](Self::gene), but yields where that would block.
    pub async fn gene_async(&self, name: &str) -> Result<Gene> {
        Ok(Gene::clone(&*self.generator_async(name).await?.source("gene")?))
    }

    /// The order-number generator `name`. Asking twice shares one generator.
    ///
    /// The first call claims a worker id, and blocks as [`generator`](Self::generator) does.
    pub fn order(&self, name: &str) -> Result<Order> {
        Ok(Order::clone(&*self.generator(name)?.source("order")?))
    }

    /// Like [`order`](Self::order), but yields where that would block.
    pub async fn order_async(&self, name: &str) -> Result<Order> {
        Ok(Order::clone(&*self.generator_async(name).await?.source("order")?))
    }

    /// The segment generator or tag `name`. The first call for a name blocks on the store.
    ///
    /// # Errors
    ///
    /// [`NotFound`](crate::ErrorKind::NotFound) if it is neither configured nor in the store.
    pub fn segment(&self, name: &str) -> Result<Segment> {
        self.generator(name)?.segment()
    }

    /// Like [`segment`](Self::segment), but yields where that would block.
    pub async fn segment_async(&self, name: &str) -> Result<Segment> {
        self.generator_async(name).await?.segment()
    }

    /// The serial generator `name`. The first call for a name blocks on the store.
    pub fn serial(&self, name: &str) -> Result<Serial> {
        Serial::new(self.generator(name)?)
    }

    /// Like [`serial`](Self::serial), but yields where that would block.
    pub async fn serial_async(&self, name: &str) -> Result<Serial> {
        Serial::new(self.generator_async(name).await?)
    }
}
