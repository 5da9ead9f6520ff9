//! The gate: the program that the kernel runs on each packet that leaves the node. `build.sh` compiles it.

#![no_std]

mod kernel;
#[path = "../src/agent/gate/layout.rs"]
mod layout;

use kernel::{Map, NEXT_PROGRAM, Packet};
use layout::*;

#[unsafe(no_mangle)]
#[unsafe(link_section = "maps")]
static SETTINGS: Map<u32, u64> = Map::array(Setting::TrialResult as u32 + 1);
#[unsafe(no_mangle)]
#[unsafe(link_section = "maps")]
static PASSES: Map<End, u8> = Map::hash(512);
#[unsafe(no_mangle)]
#[unsafe(link_section = "maps")]
static COUNTS: Map<[End; 2], u64> = Map::least_recently_used(256);
/// A key on the stack would cost each packet one of the kernel's barriers against speculation.
static KEYS: [u32; 5] = [0, 1, 2, 3, 4];

#[unsafe(no_mangle)]
#[unsafe(link_section = "classifier")]
extern "C" fn gate(packet: &Packet) -> i32 {
    let setting = |it: Setting| SETTINGS.get(&KEYS[it as usize]).unwrap_or(0);
    let trial_socket = setting(Setting::TrialSocket);
    let is_trial = trial_socket != 0 && packet.socket() == trial_socket;
    if !is_trial && kernel::boot_time() < setting(Setting::Deadline) {
        return NEXT_PROGRAM;
    }

    let mut ends = [[0; 20]; 2];
    let is_the_agents = packet.socket() != 0 && packet.socket() == setting(Setting::AgentSocket);
    let may_pass = match packet.ether_type() {
        // Spanning tree, ARP, LACP, 802.1X and LLDP keep the node on its switch.
        0x0004 | 0x0806 | 0x8809 | 0x888e | 0x88cc => true,
        _ => is_the_agents || read_ends(packet, &mut ends).is_some() && is_listed(packet, &ends),
    };
    if is_trial {
        SETTINGS.set(Setting::TrialResult as u32, if may_pass { PASSED } else { STOPPED });
    } else if !may_pass {
        COUNTS.set(ends, COUNTS.get(&ends).unwrap_or(0) + 1);
    }
    if may_pass || !is_trial && setting(Setting::StopsTraffic) == 0 {
        return NEXT_PROGRAM;
    }
    // A drop would be reported to TCP as a local error, and TCP would soon give the connection up.
    kernel::redirect_to_nowhere()
}

#[inline(always)]
fn read_ends(packet: &Packet, [source, destination]: &mut [End; 2]) -> Option<()> {
    let (protocol, ports_at) = match packet.ether_type() {
        0x0800 => {
            let [length, .., fragment_high, fragment_low, _, protocol] = packet.read::<10>(0)?;
            (source[10], source[11], destination[10], destination[11]) = (0xff, 0xff, 0xff, 0xff);
            packet.copy(12, &mut source[12..16])?;
            packet.copy(16, &mut destination[12..16])?;
            let is_first_fragment = fragment_high & 0x1f == 0 && fragment_low == 0;
            (protocol, is_first_fragment.then_some(4 * u32::from(length & 0xf)))
        }
        0x86dd => {
            packet.copy(8, &mut source[..16])?;
            packet.copy(24, &mut destination[..16])?;
            match packet.read(6)? {
                // Multicast reports, which neighbour discovery needs, have hop-by-hop options.
                [0] => (packet.read::<1>(40)?[0], None),
                [protocol] => (protocol, Some(40)),
            }
        }
        _ => return None,
    };
    (source[18], source[19], destination[18], destination[19]) = (protocol, SOURCE, protocol, DESTINATION);
    if let (TCP | UDP, Some(at)) = (protocol, ports_at) {
        [source[16], source[17], destination[16], destination[17]] = packet.read(at)?;
    }
    Some(())
}

#[inline(always)]
fn is_listed(packet: &Packet, [source, destination]: &[End; 2]) -> bool {
    let needed = if packet.is_forwarded() { FROM_ANYWHERE } else { FROM_THE_NODE };
    let has_entry = |end: &End| PASSES.get(end).unwrap_or(0) >= needed;
    let at_any_address = |end: &End| {
        let mut any = [0; 20];
        [any[16], any[17], any[18], any[19]] = [end[16], end[17], end[18], end[19]];
        has_entry(&any)
    };
    has_entry(source) || has_entry(destination) || at_any_address(source) || at_any_address(destination)
}
