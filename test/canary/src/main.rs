//! Prints `outer.inner=x`. A build with the fault that `.cargo/config.toml` describes loses `outer`, even without LTO.

use std::hint::black_box;

enum Tree {
    Text(String),
    Named(String, Box<Tree>),
}

/// The recursive call passes one argument on in the place of another, which the faulty pass overlooks.
#[inline(never)]
fn describe(tree: &Tree, parent: &str, field: &str, words: &mut String) {
    match tree {
        Tree::Named(key, member) => {
            describe(member, field, key, words);
            // This keeps the call from becoming a loop.
            black_box(());
        }
        Tree::Text(text) => *words = parent.to_owned() + "." + field + "=" + text,
    }
}

fn main() {
    let named = |key: &str, member| Tree::Named(key.into(), Box::new(member));
    let (tree, mut words) = (named("outer", named("inner", Tree::Text("x".into()))), String::new());
    describe(black_box(&tree), "", "", &mut words);
    println!("{words}");
}
