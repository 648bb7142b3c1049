//! What a Linux machine lacks, where it has a card that Vulkan does not list.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::Path;

const NVIDIA_REMEDY: &str = "install the Vulkan part of NVIDIA's driver, or give a container NVIDIA_DRIVER_CAPABILITIES=graphics,compute,utility";
const NODE_REMEDY: &str =
    "run `nvidia-modprobe -c 0 -u` as root, or pass the card to the container";

/// Each thing that is missing on this machine, with its remedy.
pub fn missing() -> Vec<String> {
    // SAFETY: these are system libraries that Vulkan's loader has just tried to load as well.
    let loads = |name: &str| unsafe { libloading::Library::new(name) }.is_ok();
    missing_under(Path::new("/"), loads)
}

fn missing_under(root: &Path, loads: impl Fn(&str) -> bool) -> Vec<String> {
    let names = |folder: &str| {
        let entries = fs::read_dir(root.join(folder))
            .into_iter()
            .flatten()
            .flatten();
        Vec::from_iter(entries.map(|entry| entry.file_name().to_string_lossy().into_owned()))
    };
    let has_card = |vendor: &str| {
        names("sys/bus/pci/devices").iter().any(|device| {
            let read =
                |file| fs::read_to_string(root.join("sys/bus/pci/devices").join(device).join(file));
            read("class").is_ok_and(|class| class.starts_with("0x03"))
                && read("vendor").is_ok_and(|found| found.trim() == vendor)
        })
    };
    let has_manifest = |driver: &str| {
        let manifests = [names("etc/vulkan/icd.d"), names("usr/share/vulkan/icd.d")].concat();
        manifests.iter().any(|name| name.contains(driver))
    };
    let mut missing = Vec::new();
    let mut need = |is_there: bool, what: &str, remedy: &str| {
        missing.extend((!is_there).then(|| format!("{what} is missing: {remedy}")));
    };
    let mut nodes = Vec::new();
    let has_driver = root.join("proc/driver/nvidia").exists();
    if has_driver || root.join("dev/nvidiactl").exists() || has_card("0x10de") {
        need(has_driver, "NVIDIA's kernel module", "install the driver");
        need(
            root.join("dev/nvidiactl").exists(),
            "/dev/nvidiactl",
            NODE_REMEDY,
        );
        let is_card = |name: &String| {
            name.strip_prefix("nvidia")
                .is_some_and(|n| n.parse::<u32>().is_ok())
        };
        nodes.extend(names("dev").into_iter().filter(is_card));
        need(!nodes.is_empty(), "/dev/nvidia0", NODE_REMEDY);
        need(loads("libEGL.so.1"), "libEGL.so.1", "install libegl1");
        let has_xext = loads("libXext.so.6");
        need(has_xext, "libXext.so.6", "install libxext6");
        // The driver's library does not load without that one.
        need(
            !has_xext || loads("libGLX_nvidia.so.0"),
            "libGLX_nvidia.so.0",
            NVIDIA_REMEDY,
        );
        need(has_manifest("nvidia"), "nvidia_icd.json", NVIDIA_REMEDY);
    } else if has_card("0x1002") || has_card("0x8086") {
        let render = names("dev/dri")
            .into_iter()
            .filter(|name| name.starts_with("renderD"));
        nodes.extend(render.map(|name| format!("dri/{name}")));
        need(
            !nodes.is_empty(),
            "/dev/dri/renderD128",
            "load the card's kernel driver, or pass /dev/dri to the container",
        );
        need(
            has_manifest("radeon") || has_manifest("intel"),
            "a Vulkan driver",
            "install mesa-vulkan-drivers",
        );
    } else {
        return missing;
    }
    need(
        loads("libvulkan.so.1"),
        "libvulkan.so.1",
        "install libvulkan1",
    );
    for node in nodes {
        let opened = File::options()
            .read(true)
            .write(true)
            .open(root.join("dev").join(&node));
        let is_denied = opened.is_err_and(|cause| cause.kind() == ErrorKind::PermissionDenied);
        need(
            !is_denied,
            &format!("the right to open /dev/{node}"),
            "add this user to its group",
        );
    }
    missing
}

#[cfg(test)]
mod tests {
    use super::*;

    fn on_machine(files: &[(&str, &str)], absent: &[&str]) -> Vec<String> {
        let root = tempfile::tempdir().unwrap();
        for (path, text) in files {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        let missing = missing_under(root.path(), |name| !absent.contains(&name));
        Vec::from_iter(
            missing
                .iter()
                .map(|line| line.split(" is missing").next().unwrap().to_owned()),
        )
    }

    #[test]
    fn only_what_a_present_card_needs_is_named() {
        assert_eq!(on_machine(&[], &["libvulkan.so.1"]), [""; 0]);
        let driver = [
            ("proc/driver/nvidia/version", ""),
            ("etc/vulkan/icd.d/nvidia_icd.json", ""),
        ];
        assert_eq!(on_machine(&driver, &[]), ["/dev/nvidiactl", "/dev/nvidia0"]);
        let whole = [&driver[..], &[("dev/nvidiactl", ""), ("dev/nvidia3", "")]].concat();
        assert_eq!(on_machine(&whole, &[]), [""; 0]);
        let absent = ["libEGL.so.1", "libXext.so.6", "libGLX_nvidia.so.0"];
        assert_eq!(on_machine(&whole, &absent), absent[..2]);
        let amd = [
            ("sys/bus/pci/devices/1/class", "0x030000\n"),
            ("sys/bus/pci/devices/1/vendor", "0x1002\n"),
        ];
        assert_eq!(
            on_machine(&amd, &[]),
            ["/dev/dri/renderD128", "a Vulkan driver"]
        );
    }
}
