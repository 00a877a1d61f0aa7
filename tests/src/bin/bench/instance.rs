//! One node of any of the three servers, and the site where they all run.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fmt, fs};

use anyhow::{Context, Result, bail};
use clap::ValueEnum;
use dirmesh_tests::{Authority, Node, Server};
use rustls::ClientConfig;
use rustls::client::Resumption;
use rustls::crypto::{CryptoProvider, aws_lc_rs};

use crate::channel::Endpoint;
use crate::corpus::Contents;
use crate::ds389::{self, Ds389};
use crate::usage::{self, Finished};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Product {
    Dirmesh,
    Slapd,
    #[value(name = "389")]
    Ds389,
}

impl Product {
    /// Builds dirmesh if need be.
    pub fn binary(self) -> Result<PathBuf> {
        match self {
            Self::Dirmesh => Ok(Server::Dirmesh.binary().to_owned()),
            Self::Slapd => Ok(Server::Slapd.binary().to_owned()),
            Self::Ds389 => ds389::binary(),
        }
    }
}

impl fmt::Display for Product {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(self.to_possible_value().expect("every server has a name").get_name())
    }
}

pub struct Site {
    pub folder: PathBuf,
    pub authority: Authority,
    pub deadline: Duration,
    client: Arc<ClientConfig>,
    /// Whether the workloads' clients use TLS.
    tls: bool,
}

impl Site {
    pub fn new(folder: &Path, tls: bool, deadline: Duration) -> Result<Self> {
        let authority = Authority::generate();
        // One key exchange that all three have, and no resumption, so that every handshake is the same work.
        let provider = CryptoProvider { kx_groups: vec![aws_lc_rs::kx_group::X25519], ..aws_lc_rs::default_provider() };
        let builder = ClientConfig::builder_with_provider(provider.into()).with_safe_default_protocol_versions()?;
        let mut client = builder.with_root_certificates(authority.roots()).with_no_client_auth();
        client.resumption = Resumption::disabled();
        Ok(Self { folder: folder.to_owned(), authority, deadline, client: client.into(), tls })
    }

    /// Runs a program that must succeed within the deadline, and returns what it printed too.
    pub fn run(&self, command: &mut Command) -> Result<(Finished, String)> {
        let output = self.folder.join("output");
        Ok((usage::run(command, &output, self.deadline)?, fs::read_to_string(output)?))
    }
}

pub struct Instance<'a> {
    pub site: &'a Site,
    pub product: Product,
    program: Program,
}

enum Program {
    Node(Node),
    Ds389(Ds389),
}

impl<'a> Instance<'a> {
    /// Empty and stopped, with what it needs to hold and search `contents`.
    pub fn new(site: &'a Site, product: Product, id: usize, contents: Contents) -> Result<Self> {
        let node = |server| Node::new(server, id, &site.authority, &site.folder);
        let program = match product {
            Product::Dirmesh => Program::Node(node(Server::Dirmesh)),
            Product::Slapd => {
                let mut node = node(Server::Slapd);
                if contents == Contents::History {
                    node.configure(|settings| {
                        let sorting = "overlay sssvlv\nsssvlv-max 64\nsssvlv-maxperconn 64";
                        settings.first_lines.push("moduleload sssvlv".to_owned());
                        settings.last_lines.push(format!("index modifyTimestamp eq\n{sorting}"));
                    });
                }
                Program::Node(node)
            }
            Product::Ds389 => Program::Ds389(Ds389::new(site, id, contents)?),
        };
        Ok(Self { site, product, program })
    }

    /// For what only dirmesh and slapd are asked to do.
    pub fn node(&mut self) -> Result<&mut Node> {
        match &mut self.program {
            Program::Node(node) => Ok(node),
            Program::Ds389(_) => bail!("389 DS does not run this workload"),
        }
    }

    /// By their TLS addresses. To be called before the node holds anything.
    pub fn set_peers(&mut self, peers: Vec<SocketAddr>) {
        match &mut self.program {
            Program::Node(node) => {
                node.configure(|settings| {
                    settings.peers = peers.iter().map(|peer| format!("ldaps://{peer}")).collect()
                });
            }
            Program::Ds389(server) => server.peers = peers,
        }
    }

    pub fn endpoint(&self) -> Endpoint {
        if self.site.tls { self.tls_endpoint() } else { self.reach(self.addresses()[0], None) }
    }

    pub fn tls_endpoint(&self) -> Endpoint {
        self.reach(self.addresses()[1], Some(self.site.client.clone()))
    }

    fn reach(&self, address: SocketAddr, tls: Option<Arc<ClientConfig>>) -> Endpoint {
        Endpoint { address, tls, deadline: self.site.deadline }
    }

    /// Without TLS, and with it.
    fn addresses(&self) -> [SocketAddr; 2] {
        match &self.program {
            Program::Node(node) => [node.address(), node.tls_address()],
            Program::Ds389(server) => server.addresses(),
        }
    }

    pub fn data_dir(&self) -> PathBuf {
        match &self.program {
            Program::Node(node) => node.data_dir(),
            Program::Ds389(server) => server.data_dir(),
        }
    }

    pub fn is_started(&self) -> bool {
        self.pid().is_ok()
    }

    pub fn pid(&self) -> Result<u32> {
        let pid = match &self.program {
            Program::Node(node) => node.is_started().then(|| node.pid()),
            Program::Ds389(server) => server.pid(),
        };
        pid.context("the node is not running")
    }

    /// The time includes a sync of the files, which `slapadd -q` leaves out.
    pub fn import(&mut self, ldif: &Path) -> Result<Finished> {
        let mut command = match &mut self.program {
            Program::Node(node) => node.import_command(ldif),
            Program::Ds389(server) => server.import_command(ldif)?,
        };
        let start = Instant::now();
        let (finished, _) = self.site.run(&mut command)?;
        usage::sync_files(&self.data_dir())?;
        let finished = Finished { elapsed: start.elapsed(), ..finished };
        // Part of slapd's tuning. dirmesh is left as its import left it, since no user would do this.
        if self.product == Product::Slapd {
            usage::cache_page_by_page(&self.data_dir().join("data.mdb"))?;
        }
        Ok(finished)
    }

    /// Returns once it answers a bind.
    pub fn start(&mut self) -> Result<()> {
        match &mut self.program {
            Program::Node(node) => node.start(),
            Program::Ds389(server) => server.start()?,
        }
        Ok(())
    }

    pub fn stop(&mut self) {
        match &mut self.program {
            Program::Node(node) => node.stop(),
            Program::Ds389(server) => server.stop(),
        }
    }

    pub fn kill(&mut self) {
        match &mut self.program {
            Program::Node(node) => node.kill(),
            Program::Ds389(server) => server.kill(),
        }
    }

    pub fn wipe(&mut self) -> Result<()> {
        match &mut self.program {
            Program::Node(node) => node.wipe_data(),
            Program::Ds389(server) => server.lay_out()?,
        }
        Ok(())
    }

    /// Has an empty, running peer filled from this node. Only 389 DS needs telling.
    pub fn enrol(&self, newcomer: &Self) -> Result<()> {
        match &self.program {
            Program::Node(_) => Ok(()),
            Program::Ds389(server) => server.initialise(newcomer.addresses()[1], self.site.deadline),
        }
    }
}
