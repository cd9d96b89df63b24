use nearside::numa::{Entered, Topology};

/// A made-up machine of one to three nodes, which the thread is on for as long as this lives.
pub struct Machine {
    topology: Topology,
    entered: Option<Entered>,
}

impl Machine {
    /// Enters the machine that `choice` selects.
    pub fn enter(choice: u8) -> Self {
        let nodes = 0..=u32::from(choice % 3);
        let topology = nodes.fold(Topology::builder(), |machine, id| machine.node(id, [id]));
        let mut machine = Self {
            topology: topology.build().unwrap(),
            entered: None,
        };
        machine.move_to(0);
        machine
    }

    /// How many nodes it has.
    pub fn nodes(&self) -> u8 {
        self.topology.nodes().len() as u8
    }

    /// Moves the thread to the node that `choice` selects.
    pub fn move_to(&mut self, choice: u8) {
        self.entered = None;
        self.entered = Some(self.topology.enter((choice % self.nodes()).into()).unwrap());
    }
}
