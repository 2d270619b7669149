//! A graph's edges, sorted by one of their ends.

pub(super) struct Adjacency {
    starts: Vec<u32>,
    nodes: Vec<u32>,
}

impl Adjacency {
    /// Lists the second node of each pair under the first.
    pub(super) fn new(count: usize, pairs: impl Iterator<Item = (u32, u32)> + Clone) -> Self {
        let mut starts = vec![0; count + 1];
        pairs.clone().for_each(|(key, _)| starts[key as usize] += 1);
        (0..count).for_each(|index| starts[index + 1] += starts[index]);
        let mut nodes = vec![0; starts[count] as usize];
        for (key, node) in pairs {
            starts[key as usize] -= 1;
            nodes[starts[key as usize] as usize] = node;
        }
        Self { starts, nodes }
    }

    #[inline]
    pub(super) fn of(&self, index: u32) -> &[u32] {
        &self.nodes[self.starts[index as usize] as usize..self.starts[index as usize + 1] as usize]
    }

    /// Every node after those that are listed under it, and otherwise by number; or else a cycle.
    pub(super) fn order(&self) -> Result<Vec<u32>, Vec<u32>> {
        #[derive(Clone, Copy, PartialEq)]
        enum Mark {
            New,
            OnPath,
            Placed,
        }
        let count = self.starts.len() - 1;
        let (mut marks, mut order, mut path) =
            (vec![Mark::New; count], Vec::with_capacity(count), Vec::new());
        for root in 0..count as u32 {
            let mut next = Some(root);
            loop {
                match next.map(|index| (index, marks[index as usize])) {
                    Some((index, Mark::New)) => {
                        marks[index as usize] = Mark::OnPath;
                        path.push((index, self.of(index).iter().copied()));
                    }
                    Some((index, Mark::OnPath)) => {
                        return Err(path
                            .iter()
                            .map(|it| it.0)
                            .skip_while(|&it| it != index)
                            .collect());
                    }
                    Some((_, Mark::Placed)) => {}
                    None => order.extend(
                        path.pop().map(|it| it.0).inspect(|&it| marks[it as usize] = Mark::Placed),
                    ),
                }
                let Some((_, rest)) = path.last_mut() else { break };
                next = rest.next();
            }
        }
        Ok(order)
    }
}
