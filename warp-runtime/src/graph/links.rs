//! What a replay does to the links of its state.
//!
//! During the capture each array of the state has links to a probe of its own. Those that an array
//! ends with show which others it is computed from, and how.

use crate::array::StateArray;
use crate::lineage::{Gap, Lineage, Link, Route, Sources, Time, Variable, Version};
use crate::record::Viewpoint;

/// The probe of each array of the state.
#[derive(Default)]
pub struct Probes(Vec<Variable>);

/// Where an array's links come from after a replay.
pub struct Effect {
    /// Those of the constants.
    constants: Sources,
    /// When the host last gave floats to the captured work.
    host_time: Time,
    paths: Vec<Path>,
}

struct Path {
    array: usize,
    /// Whether it carries that array's links to bits, or else its others.
    is_from_bits: bool,
    route: Route,
}

fn probe(variable: Variable, is_bits: bool) -> Version {
    Version { variable, number: is_bits.into() }
}

impl Probes {
    /// The lineage that the next array of the state has in the place of `original`.
    pub fn stand_in(&mut self, original: &Lineage) -> Lineage {
        let variable = Variable::probe();
        self.0.push(variable);
        let mut probes = [false, true].map(|is_bits| Link::to(probe(variable, is_bits), 0));
        probes[1].route = Route::Bits;
        // A tape in the capture must know of the links that it has now.
        let present = Viewpoint::NONE.see(original).sources(Gap::OtherTape);
        let sources = present.chain(probes).map(|mut link| {
            link.is_from_state = true;
            link
        });
        Lineage {
            mark: original.mark.as_ref().map(|mark| Box::new(mark.stand_in())),
            sources: sources.collect(),
            host_time: original.host_time,
            ..Lineage::default()
        }
    }

    /// The effect on an array of the state that ends with this lineage.
    pub fn effect(&self, end: &Lineage) -> Effect {
        let links: Vec<_> = Viewpoint::NONE.see(end).links(Gap::Graph).collect();
        let mut paths = Vec::new();
        for (array, &variable) in self.0.iter().enumerate() {
            for is_from_bits in [false, true] {
                let found = links.iter().filter(|link| link.has(probe(variable, is_from_bits)));
                paths.extend(found.map(|link| Path { array, is_from_bits, route: link.route }));
            }
        }
        let constants = links.into_iter().filter(|link| !link.is_from_state).map(|mut link| {
            link.gap = Some(Gap::Graph);
            link
        });
        Effect { constants: constants.collect(), host_time: end.host_time, paths }
    }
}

impl Effect {
    /// The array's sources and host time after a replay on `state`.
    pub fn apply(&self, state: &[StateArray]) -> (Sources, Time) {
        let passed = self.paths.iter().flat_map(|path| {
            let links = Viewpoint::NONE.see(&state[path.array].array.lineage).links(Gap::Graph);
            links.filter(|link| (link.route == Route::Bits) == path.is_from_bits).map(|mut link| {
                if path.is_from_bits || path.route != Route::Floats {
                    link.route = path.route;
                }
                link
            })
        });
        let times = self.paths.iter().map(|path| state[path.array].array.lineage.host_time);
        let sources = passed.chain(self.constants.links().iter().copied()).collect();
        (sources, times.fold(self.host_time, Time::max))
    }
}
