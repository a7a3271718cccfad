//! The parameters of the frameworks, of the search itself and of the launcher.

use crate::{LaunchParams, PlacementParams, RuntimeParams};
use mca_params::{DeclarationError, Group, Registry};

/// Each framework, and what its components are.
pub const FRAMEWORKS: [(&str, &str); 5] = [
    ("btl", "transports"),
    ("pml", "point-to-point layers"),
    ("bcol", "collective components"),
    ("pmi", "start-up clients"),
    ("accelerator", "GPU drivers"),
];

pub(crate) const COMPONENT_PATH: &str = "mca_base_component_path";

tutti_abi::params! {
    /// Where components and settings are looked for.
    pub struct SearchParams {
        /// Folders, separated by colons, that are searched for components before `PREFIX/lib/tutti`
        /// and `~/.config/tutti/components`. Of two components with one name, the first is used.
        mca_base_component_path: Text = "", level "2", separator ":";
        /// Files to read in place of the site's and the user's. The leftmost wins. Set it in the
        /// environment or on the command line.
        mca_base_param_files: List = "", level "3";
        /// Tune files, as with `--tune`. The leftmost wins.
        mca_base_envar_file_prefix: List = "", level "3";
        /// Say nothing when the site's override file beats a user's value.
        mca_base_suppress_override_warning: Flag = "false", level "3";
    }
}

tutti_abi::params! {
    /// What a launch does with the settings themselves.
    pub struct EnvironmentParams {
        /// Variables for the ranks, as with `-x`, separated by semicolons: `A=1;B`.
        mca_base_env_list: Text = "", level "3", separator ";";
        /// Parameters to print at launch, by source: any of `default`, `file` and `enviro` (which
        /// takes in the command line), or `all`.
        mpi_show_mca_params: List = "", level "3";
    }
}

pub(crate) fn declare_all(registry: &mut Registry) -> Result<(), DeclarationError> {
    registry.declare(Group::base("mca"), SearchParams::MANIFEST)?;
    registry.declare(Group::base("mpi"), RuntimeParams::MANIFEST)?;
    for manifest in [PlacementParams::MANIFEST, LaunchParams::MANIFEST, EnvironmentParams::MANIFEST]
    {
        registry.declare(Group::base("launch"), manifest)?;
    }
    FRAMEWORKS.iter().try_for_each(|(framework, members)| {
        let exception = match *framework {
            "bcol" => " A list leaves in those that serve a kind of team which none in it does.",
            "accelerator" => " `null` allows none.",
            _ => "",
        };
        let manifest = format!(
            "param {framework}\ntype Selection\nlevel 1\n\
             help The {members} that may be used: `a,b` allows only those, `^a,b` all but those, \
             and empty allows all.{exception}\n\
             param {framework}_base_verbose\ntype Verbosity\ndefault 0\nlevel 2\n\
             help How much the {members} log: a number up to 100, or none, error, component, \
             warn, info, trace, debug or max.\n"
        );
        registry.declare(Group::base(framework), &manifest)
    })
}
