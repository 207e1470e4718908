//! A construct whose records are still arriving.

use super::catalog::{Components, List};
use super::clause::Site;
use super::evidence::Evidence;
use super::step::Step;
use omplens_core::trace::Begin;
use std::rc::Rc;

pub struct Pending {
    pub begin: Begin,
    pub site: Rc<Site>,
    pub list: Rc<List>,
    pub components: Vec<Components>,
    /// A launch calls its mappers again after the kernel.
    pub components_on_exit: Vec<Components>,
    pub evidence: Evidence,
    /// Its first half, once that has been played.
    pub entered: Option<Box<Step>>,
}
