//! The checks of `offlane check`, and the explanation of a crash.

#![expect(unused_variables)]

use coi::{Crash, DeviceAddress};

use crate::block::Block;
use crate::data::{Environment, Transfer};
use crate::device::Kernel;
use crate::error::Result;
use crate::image::Variable;
use crate::source::Site;
use crate::target::Target;

pub(crate) enum Checker {}

impl Checker {
    pub(crate) fn start(target: &Target) -> Result<Option<Self>> {
        Ok(None)
    }

    pub(crate) fn allocate(&mut self, target: &Target, block: &Block) -> Result<DeviceAddress> {
        match *self {}
    }

    pub(crate) fn free(&mut self, target: &Target, block: &Block, site: Site) -> Result {
        match *self {}
    }

    pub(crate) fn variable_loaded(&mut self, target: &Target, block: &Block) -> Result {
        match *self {}
    }

    pub(crate) fn variable_unloaded(&mut self, target: &Target, block: &Block) {}

    pub(crate) fn before_copy(&mut self, target: &Target, transfer: &Transfer) -> Result {
        match *self {}
    }

    pub(crate) fn after_copy(&mut self, target: &Target, transfer: &Transfer) -> Result {
        match *self {}
    }

    pub(crate) fn attached(&mut self, target: &Target, slot: DeviceAddress, host_slot: usize) {}

    pub(crate) fn before_launch(&mut self, target: &Target, kernel: &Kernel<'_>) -> Result {
        match *self {}
    }

    pub(crate) fn after_launch(&mut self, target: &Target, kernel: &Kernel<'_>) -> Result {
        match *self {}
    }
}

pub(crate) fn registered(variables: &[Variable]) {}

pub(crate) fn unregistered(variables: &[Variable]) {}

pub(crate) fn explain_crash(
    target: &Target,
    data: &Environment,
    kernel: Option<&Kernel<'_>>,
    crash: &Crash,
) {
    crash.print_once();
}

pub(crate) fn at_exit(target: &Target, data: &mut Environment) {}

pub(crate) mod device {
    pub(crate) fn offer(server: coi::device::Server) -> coi::device::Server {
        server
    }
}
