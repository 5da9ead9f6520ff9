//! Imports run one way: in no folder of `src` do the modules import each other in a circle.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use syn::visit::Visit;
use syn::{ItemMod, ItemUse, UseTree};

/// Such as `["plan", "cache"]`.
type ItemPath = Vec<String>;

/// The paths that one file names, in `use` or in its code, as they are written.
#[derive(Default)]
struct File {
    paths: Vec<ItemPath>,
    children: Vec<String>,
}

impl Visit<'_> for File {
    fn visit_item_use(&mut self, item: &ItemUse) {
        self.add(&item.tree, Vec::new());
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if path.segments.len() > 1 && ["crate", "super"].iter().any(|it| path.segments[0].ident == it) {
            self.paths.push(path.segments.iter().map(|it| it.ident.to_string()).collect());
        }
        syn::visit::visit_path(self, path);
    }

    fn visit_item_mod(&mut self, item: &ItemMod) {
        if item.content.is_none() && item.ident != "tests" {
            self.children.push(item.ident.to_string());
        }
    }
}

impl File {
    fn add(&mut self, tree: &UseTree, mut path: ItemPath) {
        match tree {
            UseTree::Path(next) => {
                return self.add(&next.tree, [path, vec![next.ident.to_string()]].concat());
            }
            UseTree::Group(group) => return group.items.iter().for_each(|it| self.add(it, path.clone())),
            UseTree::Name(syn::UseName { ident }) | UseTree::Rename(syn::UseRename { ident, .. }) => {
                path.extend((ident != "self").then(|| ident.to_string()))
            }
            UseTree::Glob(_) => path.push("*".to_owned()),
        }
        self.paths.push(path);
    }
}

struct Source(BTreeMap<ItemPath, File>);

impl Source {
    fn read() -> Self {
        let (mut files, mut unread) = (BTreeMap::new(), vec![ItemPath::new()]);
        while let Some(module) = unread.pop() {
            let name = if module.is_empty() { "lib".to_owned() } else { module.join("/") };
            let text =
                fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("src/{name}.rs")));
            let mut file = File::default();
            file.visit_file(&syn::parse_file(&text.unwrap()).unwrap());
            unread.extend(
                file.children.iter().map(|child| [&module[..], std::slice::from_ref(child)].concat()),
            );
            files.insert(module, file);
        }
        Self(files)
    }

    /// The module that defines the item, through any re-exports.
    fn home_of(&self, path: &[String], from: &[String]) -> ItemPath {
        let mut module = from.to_vec();
        for (index, segment) in path.iter().enumerate() {
            let file = &self.0[&module];
            match segment.as_str() {
                "crate" => module.clear(),
                "self" => {}
                "super" => drop(module.pop()),
                _ if file.children.contains(segment) => module.push(segment.clone()),
                _ if index == 0 => break,
                _ => match file.paths.iter().find(|it| it.last() == Some(segment) && *it != path) {
                    Some(import) => return self.home_of(&[import, &path[index + 1..]].concat(), &module),
                    None => break,
                },
            }
        }
        module
    }

    /// By module: the modules beside it that it or one of its own files imports, each with an example.
    fn imports(&self) -> BTreeMap<ItemPath, BTreeMap<ItemPath, String>> {
        let mut imports = BTreeMap::<_, BTreeMap<_, _>>::new();
        for (from, file) in &self.0 {
            for path in &file.paths {
                let to = self.home_of(path, from);
                if let Some(fork) = from.iter().zip(&to).position(|(a, b)| a != b) {
                    let example = format!("{} imports {}", from.join("/"), path.join("::"));
                    imports.entry(from[..=fork].to_vec()).or_default().insert(to[..=fork].to_vec(), example);
                }
            }
        }
        imports
    }
}

fn reachable<'a>(
    from: &ItemPath,
    imports: &'a BTreeMap<ItemPath, BTreeMap<ItemPath, String>>,
) -> BTreeSet<&'a ItemPath> {
    let (mut reached, mut next) = (BTreeSet::new(), vec![from]);
    while let Some(module) = next.pop() {
        for to in imports.get(module).into_iter().flat_map(BTreeMap::keys) {
            if reached.insert(to) {
                next.push(to);
            }
        }
    }
    reached
}

#[test]
fn no_imports_go_in_a_circle() {
    let imports = Source::read().imports();
    let mut in_circles = Vec::new();
    for (from, imported) in &imports {
        let going_round = imported.iter().filter(|(to, _)| reachable(to, &imports).contains(from));
        in_circles.extend(going_round.map(|(_, example)| example.as_str()));
    }
    assert!(in_circles.is_empty(), "these imports are part of a circle:\n{}", in_circles.join("\n"));
}

#[test]
fn the_agent_knows_nothing_of_the_planner() {
    let imports = Source::read().imports();
    let reached = reachable(&vec!["agent".to_owned()], &imports);
    let reached = Vec::from_iter(reached.into_iter().map(|module| module.join("/")));
    assert_eq!(reached, ["api", "client", "logging", "model", "self_fencing"]);
}
