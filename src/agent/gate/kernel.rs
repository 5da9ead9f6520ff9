//! The real gate: the program of `bpf/gate.rs`, on the egress of the node's devices.
//!
//! Its maps and its links are pinned in a folder of the BPF file system, so they last until the node reboots.

use std::collections::BTreeMap;
use std::error::Error;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{fs, io};

use aya::maps::{HashMap, Map, MapData, MapError};
use aya::programs::links::FdLink;
use aya::programs::tc::TcAttachOptions;
use aya::programs::{LinkOrder, SchedClassifier, TcAttachType};
use aya::util::KernelVersion;
use aya::{Ebpf, EbpfLoader, include_bytes_aligned};
use rustix::system::RebootCommand;
use rustix::thread::CapabilitySet;

use super::layout::{End, Setting as Slot};
use super::slots::{Slots, fails};
use super::{ApiServer, Driver, Openings, devices, passes, trial};
use crate::model::Moment;
use crate::self_fencing::mechanism::gate::{GateProblem, Setting};

const SYS: &str = "/sys";
const BPF_FS_MAGIC: u32 = 0xcafe_4a11;
const NANOS_PER_MILLI: u64 = 1_000_000;
const CAPABILITIES: [(CapabilitySet, &str); 3] = [
    (CapabilitySet::BPF, "BPF"),
    (CapabilitySet::NET_ADMIN, "NET_ADMIN"),
    (CapabilitySet::SYS_BOOT, "SYS_BOOT"),
];

pub struct Pinned {
    file_system: PathBuf,
    folder: PathBuf,
    loaded: Mutex<Loaded>,
}

#[derive(Default)]
struct Loaded {
    object: Option<Ebpf>,
    /// The devices at the latest install, whether or not that worked.
    devices: BTreeMap<u32, String>,
}

impl Pinned {
    pub fn on(file_system: &Path) -> Self {
        Self {
            file_system: file_system.to_owned(),
            folder: file_system.join("node-recovery"),
            loaded: Mutex::default(),
        }
    }

    fn slots(&self) -> Result<Slots, GateProblem> {
        self.open("SETTINGS", Map::Array).map(Slots)
    }

    fn open<T: TryFrom<Map, Error = MapError>>(
        &self,
        name: &str,
        kind: fn(MapData) -> Map,
    ) -> Result<T, GateProblem> {
        MapData::from_pin(self.folder.join(name)).and_then(|data| kind(data).try_into()).map_err(fails)
    }

    fn loaded(&self) -> MutexGuard<'_, Loaded> {
        self.loaded.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes the maps that are pinned, or else makes them.
    fn load(&self) -> Result<Ebpf, GateProblem> {
        let held = rustix::thread::capabilities(None).map_err(fails)?.effective;
        if let Some((_, name)) = CAPABILITIES.iter().find(|(needed, _)| !held.contains(*needed)) {
            return Err(GateProblem::NoCapability(name));
        }
        if !rustix::fs::statfs(&self.file_system).is_ok_and(|it| it.f_type as u32 == BPF_FS_MAGIC) {
            return Err(GateProblem::NoBpfFileSystem);
        }
        let is_new = self.read()?.is_none();
        fs::create_dir_all(&self.folder)?;
        let mut loader = EbpfLoader::new();
        // The program needs none of the kernel's types. Freed before the load, they leave no hole in the heap.
        loader.btf(None);
        for name in ["SETTINGS", "PASSES", "COUNTS"] {
            loader.map_pin_path(name, self.folder.join(name));
        }
        let object = loader.load(include_bytes_aligned!("program.o")).map_err(fails)?;
        if is_new {
            // It would count every packet until the agent has given it a deadline.
            self.slots()?.set(Slot::Deadline, u64::MAX)?;
        }
        Ok(object)
    }

    fn write_passes(&self, openings: &Openings) -> Result<(), GateProblem> {
        self.slots()?.set(Slot::AgentSocket, openings.agent.cookie)?;
        let wanted = passes::list(openings, &passes::served_ports());
        let mut map: HashMap<MapData, End, u8> = self.open("PASSES", Map::HashMap)?;
        for (end, origin) in &wanted {
            map.insert(end, origin, 0).map_err(fails)?;
        }
        let is_kept =
            |end: &End| wanted.contains_key(end) || openings.api_server.is_none() && passes::has_address(end);
        let unwanted = Vec::from_iter(map.keys().flatten().filter(|end| !is_kept(end)));
        unwanted.iter().try_for_each(|end| map.remove(end)).map_err(fails)
    }

    /// The new link takes the old one's name only once it is attached, so the device is never without a gate.
    fn attach(&self, program: &mut SchedClassifier, index: u32, device: &str) -> Result<(), GateProblem> {
        let first = TcAttachOptions::TcxOrder(LinkOrder::first());
        let id =
            program.attach_with_options(device, TcAttachType::Egress, first).map_err(old_kernel_or_fails)?;
        let link = FdLink::try_from(program.take_link(id).map_err(fails)?).map_err(fails)?;
        let draft = self.folder.join("draft");
        _ = fs::remove_file(&draft);
        link.pin(&draft).map_err(fails)?;
        Ok(fs::rename(draft, self.folder.join(format!("link-{index}")))?)
    }
}

impl Driver for Pinned {
    fn read(&self) -> Result<Option<Setting>, GateProblem> {
        if !self.folder.join("SETTINGS").exists() {
            return Ok(None);
        }
        let slots = self.slots()?;
        let deadline = Moment((slots.get(Slot::Deadline)? / NANOS_PER_MILLI).cast_signed());
        Ok(Some(Setting { deadline, stops_traffic: slots.get(Slot::StopsTraffic)? != 0 }))
    }

    fn set(&self, setting: Setting) -> Result<(), GateProblem> {
        let mut slots = self.slots()?;
        let millis = u64::try_from(setting.deadline.0).unwrap_or(0);
        slots.set(Slot::Deadline, millis.saturating_mul(NANOS_PER_MILLI))?;
        slots.set(Slot::StopsTraffic, setting.stops_traffic.into())
    }

    fn install(&self, openings: &Openings) -> Result<(), GateProblem> {
        let Loaded { object, devices } = &mut *self.loaded();
        *devices = devices::leading_off(SYS.as_ref(), openings.agent.address.ip())?;
        let object = match object {
            Some(object) => object,
            None => object.insert(self.load()?),
        };
        self.write_passes(openings)?;

        let program = object.program_mut("gate").ok_or_else(|| io::Error::other("its program is missing"))?;
        let program: &mut SchedClassifier = program.try_into().map_err(fails)?;
        // A device takes each program only once, so a new copy is loaded. The links keep the old one going.
        _ = program.unload();
        program.load().map_err(old_kernel_or_fails)?;
        let attached = Vec::from_iter(devices.iter().map(|(index, name)| self.attach(program, *index, name)));
        attached.into_iter().collect::<Result<(), _>>()?;
        devices::way_round(SYS.as_ref()).map_or(Ok(()), |way| Err(GateProblem::WayRound(way)))
    }

    fn misses_a_device(&self, openings: &Openings) -> bool {
        let present = devices::leading_off(SYS.as_ref(), openings.agent.address.ip()).unwrap_or_default();
        present.keys().any(|index| !self.loaded().devices.contains_key(index))
    }

    fn try_out(&self, witness: SocketAddr, api_server: &ApiServer) -> Result<(), GateProblem> {
        trial::run(&mut self.slots()?, witness, api_server)
    }

    fn stopped(&self) -> Vec<String> {
        let counts = self.open::<HashMap<MapData, [End; 2], u64>>("COUNTS", Map::LruHashMap);
        // A walk starts over whenever its key is evicted, which a flood could make go on for ever.
        counts.map(|it| passes::most_stopped(it.iter().take(1024).flatten())).unwrap_or_default()
    }

    fn remove(&self) -> io::Result<()> {
        *self.loaded() = Loaded::default();
        if self.folder.exists() { fs::remove_dir_all(&self.folder) } else { Ok(()) }
    }

    /// Nothing is synced first, as that would wait for the storage behind the gate.
    fn reboot(&self) -> io::Result<()> {
        Ok(rustix::system::reboot(RebootCommand::Restart)?)
    }
}

/// Some distributions have tcx on an older kernel, so the version counts only once a call has failed.
fn old_kernel_or_fails(error: impl Error + 'static) -> GateProblem {
    match KernelVersion::current() {
        Ok(version) if version < KernelVersion::new(6, 6, 0) => {
            GateProblem::OldKernel(rustix::system::uname().release().to_string_lossy().into_owned())
        }
        _ => fails(error),
    }
}
