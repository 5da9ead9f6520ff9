//! The short list of what passes a closed gate, and names for what does not.
//!
//! An entry with no address holds only for the node's own processes, so that it lets no pod's traffic out.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::net::{IpAddr, Ipv6Addr, SocketAddr};

use super::Openings;
use super::layout::{DESTINATION, End, FROM_ANYWHERE, FROM_THE_NODE, SOURCE, TCP, UDP};

/// DNS, BGP, etcd's two, the API server, the kubelet and MicroK8s' datastore.
const TCP_PORTS: [u16; 7] = [53, 179, 2379, 2380, 6443, 10250, 19001];
/// DNS, DHCP, NTP, DHCPv6 and BFD.
const UDP_PORTS: [u16; 5] = [53, 67, 123, 547, 3784];
/// ICMP, IGMP, ICMPv6 with its neighbour discovery, OSPF and VRRP.
const PROTOCOLS: [u8; 5] = [1, 2, 58, 89, 112];
const ANY: IpAddr = IpAddr::V6(Ipv6Addr::UNSPECIFIED);
/// Ports from here on are taken to be those of clients.
const FIRST_CLIENT_PORT: u16 = 32768;
const MOST_NAMED: usize = 8;

/// `served` has the TCP ports on which something listens. Only those pass as a source: the kernel could give
/// any other to a connection to storage. No UDP port does, because a tunnel picks its source ports by a hash.
pub fn list(openings: &Openings, served: &BTreeSet<u16>) -> BTreeMap<End, u8> {
    let mut own = Vec::from_iter(PROTOCOLS.map(|protocol| end(ANY, 0, protocol, DESTINATION)));
    own.extend(UDP_PORTS.iter().chain(&openings.ports).map(|port| end(ANY, *port, UDP, DESTINATION)));
    for port in TCP_PORTS.iter().chain(&openings.ports) {
        own.push(end(ANY, *port, TCP, DESTINATION));
        own.extend(served.contains(port).then(|| end(ANY, *port, TCP, SOURCE)));
    }

    // The operator's pod may be on this node, and must reach the witnesses and the API server.
    let mut anyones = vec![end(ANY, openings.agent.address.port(), UDP, DESTINATION)];
    for server in openings.api_server.iter().flat_map(|it| it.dialled.iter().chain(&it.endpoints)) {
        anyones.extend([SOURCE, DESTINATION].map(|side| end(server.ip(), server.port(), TCP, side)));
    }
    let own = own.into_iter().map(|end| (end, FROM_THE_NODE));
    own.chain(anyones.into_iter().map(|end| (end, FROM_ANYWHERE))).collect()
}

pub fn has_address(end: &End) -> bool {
    address_of(end).ip() != ANY
}

/// The kernel lists the sockets that listen first.
pub fn served_ports() -> BTreeSet<u16> {
    let listening_port = |line: String| {
        let [_, local, _, "0A"] = Vec::from_iter(line.split_whitespace().take(4))[..] else { return None };
        u16::from_str_radix(local.rsplit_once(':')?.1, 16).ok()
    };
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"].into_iter().flat_map(File::open);
    tables
        .flat_map(|it| BufReader::new(it).lines().map_while(Result::ok).skip(1).map_while(listening_port))
        .collect()
}

/// The kinds of traffic with the most packets, in the order of their names.
pub fn most_stopped(counts: impl Iterator<Item = ([End; 2], u64)>) -> Vec<String> {
    let mut by_name = BTreeMap::<String, u64>::new();
    for (ends, packets) in counts {
        *by_name.entry(name_of(&ends)).or_default() += packets;
    }
    let mut ranked = Vec::from_iter(by_name);
    ranked.sort_by_key(|(_, packets)| Reverse(*packets));
    let most = BTreeSet::from_iter(ranked.into_iter().take(MOST_NAMED).map(|(name, _)| name));
    most.into_iter().collect()
}

fn name_of([source, destination]: &[End; 2]) -> String {
    let (from, to) = (address_of(source), address_of(destination));
    let protocol = match destination[18] {
        TCP => "TCP",
        UDP => "UDP",
        _ if !has_address(destination) => return "not IP".to_owned(),
        number => return format!("IP protocol {number} to {}", to.ip()),
    };
    if to.port() >= FIRST_CLIENT_PORT && from.port() < FIRST_CLIENT_PORT {
        format!("{protocol} from port {}", from.port())
    } else {
        format!("{protocol} to {to}")
    }
}

fn end(address: IpAddr, port: u16, protocol: u8, side: u8) -> End {
    let address = match address {
        IpAddr::V4(address) => address.to_ipv6_mapped(),
        IpAddr::V6(address) => address,
    };
    let mut end = [0; 20];
    end[..16].copy_from_slice(&address.octets());
    end[16..18].copy_from_slice(&port.to_be_bytes());
    (end[18], end[19]) = (protocol, side);
    end
}

fn address_of(&[address @ .., high, low, _, _]: &End) -> SocketAddr {
    SocketAddr::new(Ipv6Addr::from(address).to_canonical(), u16::from_be_bytes([high, low]))
}

#[cfg(test)]
mod tests {
    use super::super::{ApiServer, OwnSocket};
    use super::*;

    #[test]
    fn only_the_api_servers_own_addresses_pass_on_its_port_and_only_a_served_port_as_a_source() {
        let at = |text: &str| text.parse::<SocketAddr>().unwrap();
        let api_server =
            ApiServer { dialled: vec![at("10.96.0.1:443")], endpoints: vec![at("[fd00::7]:443")] };
        let agent = OwnSocket { address: at("10.0.0.2:9473"), cookie: 1 };
        let list =
            list(&Openings { agent, ports: vec![22], api_server: Some(api_server) }, &[22, 5432].into());
        for (key, expected) in [
            (end(at("[fd00::7]:443").ip(), 443, TCP, DESTINATION), Some(FROM_ANYWHERE)),
            (end(ANY, 443, TCP, DESTINATION), None),
            (end(ANY, 22, TCP, SOURCE), Some(FROM_THE_NODE)),
            (end(ANY, 22, UDP, SOURCE), None),
            (end(ANY, 2379, TCP, DESTINATION), Some(FROM_THE_NODE)),
            (end(ANY, 2379, TCP, SOURCE), None),
            (end(ANY, 5432, TCP, SOURCE), None),
            (end(ANY, 0, UDP, DESTINATION), None),
        ] {
            assert_eq!(list.get(&key).copied(), expected, "{key:?}");
        }
    }

    #[test]
    fn stopped_traffic_is_named_by_its_server() {
        let flow = |from, to, protocol| {
            [
                end([10, 0, 0, 2].into(), from, protocol, SOURCE),
                end([10, 0, 0, 5].into(), to, protocol, DESTINATION),
            ]
        };
        let flows = [
            flow(700, 2049, TCP),
            flow(5432, 40001, TCP),
            flow(5432, 40002, TCP),
            flow(0, 0, 4),
            [[0; 20]; 2],
        ];
        assert_eq!(
            most_stopped(flows.into_iter().zip(1..)),
            ["IP protocol 4 to 10.0.0.5", "TCP from port 5432", "TCP to 10.0.0.5:2049", "not IP"]
        );
    }
}
