//! What to say of settings whose names nothing declares.

use crate::foreign::{self, Treatment, is_open_mpi_component};
use crate::setting::excerpt;
use crate::{Notice, Param, Registry, Selection, Setting, Source, nearest};

/// The names of one file that are ignored for one reason share a line.
pub(crate) fn notices(registry: &Registry, settings: &[&Setting]) -> Vec<Notice> {
    let mut notices = Vec::new();
    let mut groups: Vec<(Treatment, Vec<&Setting>)> = Vec::new();
    for &setting in settings {
        let (name, place) = (excerpt(&setting.name), &setting.source);
        let lower = name.to_ascii_lowercase();
        let names = || registry.params().iter().flat_map(Param::names).map(|name| &**name);
        match foreign::treatment(setting) {
            Some((Treatment::Accept, _)) => {}
            Some((treatment, is_known)) => {
                // A slip in a name that is honoured may land in a part that is not.
                let is_close = |other: &&str| {
                    other.len().abs_diff(lower.len()) <= 2
                        && strsim::osa_distance(other, &lower) <= 2
                };
                let may_be_slip = !is_known && lower.len() > 8;
                let guess = may_be_slip.then(|| nearest(&lower, names().filter(is_close)));
                let is_its_group = |(other, members): &&mut (Treatment, Vec<&Setting>)| {
                    *other == treatment && is_same_file(&members[0].source, place)
                };
                match (guess.flatten(), groups.iter_mut().find(is_its_group)) {
                    (Some(guess), _) => {
                        let ignored = ignored(treatment, &[setting]).message;
                        notices.push(Notice::warning(
                            place,
                            format!("{ignored}; did you mean {guess}?"),
                        ));
                    }
                    (None, Some((_, members))) => members.push(setting),
                    (None, None) => groups.push((treatment, vec![setting])),
                }
            }
            None => {
                notices.push(match (absent_component(registry, &name), nearest(&lower, names())) {
                    (Some(component), _) => Notice::harmless(
                        place,
                        format!("{name} is for {component}, which is not installed: ignored"),
                    ),
                    (None, Some(guess)) => Notice::mistake(
                        place,
                        format!("there is no parameter {name}; did you mean {guess}?"),
                    ),
                    (None, None) => Notice::mistake(
                        place,
                        format!("there is no parameter {name}; `tutti info --all` lists them"),
                    ),
                })
            }
        }
    }
    notices.extend(groups.iter().map(|(treatment, members)| ignored(*treatment, members)));
    notices
}

fn ignored(treatment: Treatment, settings: &[&Setting]) -> Notice {
    let names = Vec::from_iter(settings.iter().map(|it| excerpt(&it.name))).join(", ");
    let are = if settings.len() == 1 { "is an Open MPI setting" } else { "are Open MPI settings" };
    let (place, message) = (&settings[0].source, |what| format!("{names} {are} {what}: ignored"));
    match treatment {
        Treatment::Report(what) => Notice::warning(place, message(what)),
        Treatment::Ignore(what) => Notice::harmless(place, message(what)),
        Treatment::Accept => unreachable!("accepted settings get no notice"),
    }
}

fn is_same_file(one: &Source, other: &Source) -> bool {
    matches!((one, other), (Source::File { path: a, .. }, Source::File { path: b, .. }) if a == b)
}

/// As in "btl ugni", if `name` is for a component that is not installed, but is known or listed.
fn absent_component(registry: &Registry, name: &str) -> Option<String> {
    let (framework, rest) = name.split_once('_')?;
    let (component, _) = rest.split_once('_')?;
    let listed = Selection::parse(&registry.get(framework)?.value).ok()?;
    let prefix = format!("{framework}_{component}_");
    let is_installed = registry.params().iter().any(|it| it.group.prefixes.contains(&prefix));
    let is_known = is_open_mpi_component(framework, component)
        || listed.included().iter().any(|name| name == component);
    (is_known && !is_installed).then(|| format!("{framework} {component}"))
}
