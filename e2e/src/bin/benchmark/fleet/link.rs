//! A network path to the API server that can be cut. TLS passes through it, so its cost is counted.

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::Result;
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;

pub struct Link {
    address: SocketAddr,
    up: watch::Sender<bool>,
    _relay: JoinSet<()>,
}

impl Link {
    pub async fn to(server: SocketAddr) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let (address, up) = (listener.local_addr()?, watch::Sender::new(true));
        let is_up = up.subscribe();
        let mut relay = JoinSet::new();
        relay.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(carry(client, server, is_up.clone()));
            }
        });
        Ok(Self { address, up, _relay: relay })
    }

    pub fn url(&self) -> String {
        format!("https://{}", self.address)
    }

    /// While it is down, connections are closed, old and new.
    pub fn set_up(&self, up: bool) {
        self.up.send_replace(up);
    }
}

async fn carry(mut client: TcpStream, server: SocketAddr, mut is_up: watch::Receiver<bool>) {
    if !*is_up.borrow_and_update() {
        return;
    }
    let copy = async {
        let mut server = TcpStream::connect(server).await?;
        client.set_nodelay(true)?;
        server.set_nodelay(true)?;
        copy_bidirectional(&mut client, &mut server).await
    };
    tokio::select! {
        biased;
        // Any change counts, since the link may be up again by the time that this task runs.
        _ = is_up.changed() => {}
        _ = copy => {}
    }
}
