//! What the generators of one `Nivis` share.

use crate::grant::range::Ranges;
use crate::host::Environment;
use crate::leaf::Leaf;
use crate::state::Stores;

pub(crate) struct Context {
    pub host: Environment,
    pub stores: Stores,
    pub ranges: Ranges,
    pub leaf: Leaf,
}
