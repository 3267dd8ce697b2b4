//! Sealing: every node of records and counters loses the rights to write, create and delete.
//!
//! A node is closed before its children are listed, so none can appear behind the listing. The leader
//! checks rights in the order of the writes, so none is under way once the last node is closed.

use nivis_core::{Result, bail};
use zookeeper_client::{self as zk, Acl, Permission};

use super::ensemble::{BATCH, explain, if_present};
use super::nodes::Nodes;
use super::tree::{ANY_VERSION, Tree};

const SUBTREES: [&str; 3] = ["records", "segment", "serial"];

impl Nodes {
    /// Makes the node that explains the seal, and proves on it that the server heeds ACLs.
    pub fn begin_seal(&self) -> Result<()> {
        self.call(|tree| async move {
            let path = tree.seal_path();
            tree.client.mkdir(&path, &tree.options()).await.map_err(explain)?;
            tree.close(std::slice::from_ref(&path)).await?;
            let proof = tree.prove_closed(&path).await;
            if proof.as_ref().is_err_and(|error| !error.kind().is_retryable()) {
                if_present(tree.client.delete(&path, None).await)?;
            }
            proof
        })
    }

    pub fn finish_seal(&self) -> Result<()> {
        for subtree in SUBTREES {
            let path = format!("{}/{subtree}", self.root);
            let (made, proved) = (path.clone(), path.clone());
            self.call(|tree| async move {
                tree.client.mkdir(&made, &tree.options()).await.map_err(explain)
            })?;
            self.close_subtrees(vec![path])?;
            self.call(|tree| async move { tree.prove_closed(&proved).await })?;
        }
        Ok(())
    }

    fn close_subtrees(&self, paths: Vec<String>) -> Result<()> {
        for parent in self.call(|tree| async move { tree.close(&paths).await })? {
            let path = parent.clone();
            let children = self.call(|tree| async move {
                tree.barrier().await?;
                tree.children(&path).await
            })?;
            for batch in children.chunks(BATCH) {
                self.close_subtrees(batch.iter().map(|name| format!("{parent}/{name}")).collect())?;
            }
        }
        Ok(())
    }
}

impl Tree {
    /// Closes each node to writes, and returns those that have children.
    async fn close(&self, paths: &[String]) -> Result<Vec<String>> {
        self.barrier().await?;
        let replies: Vec<_> = paths.iter().map(|path| self.client.get_acl(path)).collect();
        let (mut parents, mut closing) = (Vec::new(), Vec::new());
        for (path, reply) in paths.iter().zip(replies) {
            let Some((acl, stat)) = if_present(reply.await)? else { continue };
            let close = |entry: &Acl| {
                let kept = entry.permission() & (Permission::READ | Permission::ADMIN);
                Acl::new(kept, entry.auth_id().clone())
            };
            let closed: Vec<_> = acl.iter().map(close).collect();
            if closed != acl {
                closing.push((path, closed));
            } else if stat.num_children > 0 {
                parents.push(path.clone());
            }
        }
        let replies: Vec<_> =
            closing.iter().map(|(path, acl)| self.client.set_acl(path, acl, None)).collect();
        for ((path, _), reply) in closing.iter().zip(replies) {
            if if_present(reply.await)?.is_some_and(|stat| stat.num_children > 0) {
                parents.push((*path).clone());
            }
        }
        Ok(parents)
    }

    /// Tries to make a child of `path`, in a transaction that would delete it again.
    async fn prove_closed(&self, path: &str) -> Result<()> {
        let (mut probe, child) = (self.client.new_multi_writer(), format!("{path}/.probe"));
        probe.add_create(&child, &[], &self.options()).map_err(explain)?;
        probe.add_delete(&child, Some(ANY_VERSION)).map_err(explain)?;
        match probe.commit().await.map_err(zk::Error::from) {
            Err(zk::Error::NoAuth) => Ok(()),
            Err(cause) => Err(explain(cause)),
            Ok(_) => bail!(
                Store,
                "cannot seal it, since the server lets this account write to a read-only node; \
                 turn off skipACL, and use an account that is not the superuser"
            ),
        }
    }
}
