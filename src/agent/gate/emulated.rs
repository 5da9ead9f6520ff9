//! A gate that another program emulates, so that the lab and the demo need no root. It stops nothing itself.
//!
//! The file `gate` has the deadline in milliseconds, and whether the gate stops traffic. The agent asks for a
//! reboot by making the file `reboot`. The emulator removes both when the machine goes off.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::{fs, io};

use super::{ApiServer, Driver, Openings};
use crate::model::Moment;
use crate::self_fencing::mechanism::gate::{GateProblem, Setting};

pub struct Files(pub PathBuf);

impl Driver for Files {
    fn read(&self) -> Result<Option<Setting>, GateProblem> {
        let content = fs::read(self.0.join("gate")).ok().and_then(|it| serde_json::from_slice(&it).ok());
        Ok(content.map(|(deadline, stops_traffic)| Setting { deadline, stops_traffic }))
    }

    fn set(&self, setting: Setting) -> Result<(), GateProblem> {
        let draft = self.0.join(format!("gate-{:?}", std::thread::current().id()));
        fs::write(&draft, serde_json::json!([setting.deadline, setting.stops_traffic]).to_string())?;
        Ok(fs::rename(draft, self.0.join("gate"))?)
    }

    fn install(&self, _: &Openings) -> Result<(), GateProblem> {
        match self.read()? {
            Some(_) => Ok(()),
            None => self.set(Setting { deadline: Moment(i64::MAX), stops_traffic: false }),
        }
    }

    fn misses_a_device(&self, _: &Openings) -> bool {
        false
    }

    fn try_out(&self, _: SocketAddr, _: &ApiServer) -> Result<(), GateProblem> {
        Ok(())
    }

    fn stopped(&self) -> Vec<String> {
        Vec::new()
    }

    fn remove(&self) -> io::Result<()> {
        let file = self.0.join("gate");
        if file.exists() { fs::remove_file(file) } else { Ok(()) }
    }

    fn reboot(&self) -> io::Result<()> {
        fs::write(self.0.join("reboot"), "")
    }
}
