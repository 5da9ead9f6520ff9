//! Gives scripts the same programs that the lab uses.

use clap::Parser;

/// Print the path of each named program, installing it first if need be
#[derive(Parser)]
struct Args {
    /// etcd, kube-apiserver, kube-controller-manager, kube-scheduler, kubectl, kubelet, helm, cargo-deny,
    /// actionlint, image for the archive of the operator's image, or binaries for the one that cargo installs
    #[arg(required = true)]
    programs: Vec<String>,
}

fn main() -> anyhow::Result<()> {
    for program in Args::parse().programs {
        let path = match program.as_str() {
            "image" => lab::real::products::build_images()?,
            "binaries" => lab::real::products::build_binaries()?,
            name => lab::programs::find_one(name)?,
        };
        println!("{}", path.display());
    }
    Ok(())
}
