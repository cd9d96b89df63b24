//! Finding the orderings in one source file.

use std::ops::Range;

use anyhow::{Result, bail};
use proc_macro2::{Span, TokenStream, TokenTree};
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::visit::{self, Visit};
use syn::{Attribute, Expr, Meta, Token};

use crate::mutant::{Ordering, Role};

/// A call that takes at least one ordering that is not relaxed.
#[derive(Debug)]
pub struct Call {
    pub name: String,
    /// The line of the name.
    pub line: usize,
    /// The bytes of the atomic that it is called on or, for a fence, of the whole call.
    pub subject: Range<usize>,
    pub sites: Vec<Site>,
}

/// One of a call's orderings.
#[derive(Debug)]
pub struct Site {
    pub role: Role,
    pub ordering: Ordering,
    pub bytes: Range<usize>,
}

/// What a file ships: code for tests or for loom alone is left out.
#[derive(Debug, Default)]
pub struct Found {
    pub calls: Vec<Call>,
    /// The modules in other files that it declares for tests or loom alone, as `outer/inner`.
    pub unshipped: Vec<String>,
}

/// Fails on an ordering that it could not weaken, so that none is passed over in silence.
pub fn find(source: &str) -> Result<Found> {
    let mut finder = Finder::default();
    match syn::parse_file(source) {
        Ok(file) => finder.visit_file(&file),
        Err(error) => bail!("line {}: {error}", error.span().start().line),
    }
    if let Some(span) = finder.stray {
        bail!(
            "line {}: write this ordering directly in the call of an atomic's method or a fence",
            span.start().line
        );
    }
    finder.found.calls.sort_by_key(|call| call.line);
    Ok(finder.found)
}

#[derive(Default)]
struct Finder {
    found: Found,
    inline_modules: String,
    stray: Option<Span>,
}

fn last_name(expr: &Expr) -> Option<String> {
    match expr {
        Expr::Path(path) => Some(path.path.segments.last()?.ident.to_string()),
        _ => None,
    }
}

fn ordering_of(expr: &Expr) -> Option<Ordering> {
    Ordering::named(&last_name(expr)?)
}

/// The role of the ordering that is argument `index` of an atomic's method.
fn role(method: &str, index: usize) -> Option<Role> {
    match (method, index) {
        ("load", 0) => Some(Role::Load),
        ("store", 1) => Some(Role::Store),
        ("compare_exchange" | "compare_exchange_weak", 2) => Some(Role::Update),
        ("compare_exchange" | "compare_exchange_weak", 3) => Some(Role::Failure),
        ("fetch_update" | "try_update" | "update", 0) => Some(Role::Update),
        ("fetch_update" | "try_update" | "update", 1) => Some(Role::Failure),
        ("swap", 1) | ("fetch_not", 0) => Some(Role::Update),
        (_, 1) if method.starts_with("fetch_") => Some(Role::Update),
        _ => None,
    }
}

/// Whether the attributes keep an item out of every build but those for tests or for loom.
fn is_unshipped(attributes: &[Attribute]) -> bool {
    fn needs_test(condition: &Meta) -> bool {
        match condition {
            Meta::Path(path) => path.is_ident("test") || path.is_ident("loom"),
            Meta::List(list) if list.path.is_ident("all") || list.path.is_ident("cfg") => list
                .parse_args_with(Punctuated::<Meta, Token![,]>::parse_terminated)
                .is_ok_and(|parts| parts.iter().any(needs_test)),
            _ => false,
        }
    }
    (attributes.iter()).any(|it| it.path().is_ident("cfg") && needs_test(&it.meta))
}

fn first_ordering(tokens: TokenStream) -> Option<Span> {
    tokens.into_iter().find_map(|token| match token {
        TokenTree::Ident(name) => Ordering::named(&name.to_string()).map(|_| name.span()),
        TokenTree::Group(group) => first_ordering(group.stream()),
        _ => None,
    })
}

impl<'a> Visit<'a> for Finder {
    fn visit_item_mod(&mut self, module: &'a syn::ItemMod) {
        let outer = self.inline_modules.clone();
        let path = format!("{outer}{}", module.ident);
        if is_unshipped(&module.attrs) {
            return (self.found.unshipped).extend(module.content.is_none().then_some(path));
        }
        self.inline_modules = path + "/";
        visit::visit_item_mod(self, module);
        self.inline_modules = outer;
    }

    fn visit_item_impl(&mut self, item: &'a syn::ItemImpl) {
        if !is_unshipped(&item.attrs) {
            visit::visit_item_impl(self, item);
        }
    }

    fn visit_item_fn(&mut self, item: &'a syn::ItemFn) {
        if !is_unshipped(&item.attrs) {
            visit::visit_item_fn(self, item);
        }
    }

    fn visit_impl_item_fn(&mut self, item: &'a syn::ImplItemFn) {
        if !is_unshipped(&item.attrs) {
            visit::visit_impl_item_fn(self, item);
        }
    }

    fn visit_expr_method_call(&mut self, call: &'a syn::ExprMethodCall) {
        self.visit_expr(&call.receiver);
        let name = call.method.to_string();
        let mut sites = Vec::new();
        for (index, argument) in call.args.iter().enumerate() {
            match role(&name, index).zip(ordering_of(argument)) {
                Some((role, ordering)) => sites.push(Site {
                    role,
                    ordering,
                    bytes: argument.span().byte_range(),
                }),
                None => self.visit_expr(argument),
            }
        }
        if !sites.is_empty() {
            self.found.calls.push(Call {
                name,
                line: call.method.span().start().line,
                subject: call.receiver.span().byte_range(),
                sites,
            });
        }
    }

    fn visit_expr_call(&mut self, call: &'a syn::ExprCall) {
        let name = last_name(&call.func).filter(|name| name == "fence" || name == "compiler_fence");
        let Some((name, ordering)) = name.zip(call.args.first().and_then(ordering_of)) else {
            return visit::visit_expr_call(self, call);
        };
        self.found.calls.push(Call {
            name,
            line: call.func.span().start().line,
            subject: call.func.span().byte_range().start..call.span().byte_range().end,
            sites: vec![Site {
                role: Role::Fence,
                ordering,
                bytes: call.args.span().byte_range(),
            }],
        });
    }

    fn visit_expr_path(&mut self, path: &'a syn::ExprPath) {
        let last = path.path.segments.last().map(|segment| &segment.ident);
        if last.is_some_and(|name| Ordering::named(&name.to_string()).is_some()) {
            self.stray.get_or_insert(path.span());
        }
    }

    fn visit_use_rename(&mut self, rename: &'a syn::UseRename) {
        if Ordering::named(&rename.ident.to_string()).is_some() {
            self.stray.get_or_insert(rename.span());
        }
    }

    fn visit_macro(&mut self, call: &'a syn::Macro) {
        let Some(span) = first_ordering(call.tokens.clone()) else {
            return;
        };
        if let Ok(arguments) = call.parse_body_with(Punctuated::<Expr, Token![,]>::parse_terminated)
        {
            arguments.iter().for_each(|it| self.visit_expr(it));
        } else if let Ok(items) = call.parse_body::<syn::File>() {
            self.visit_file(&items);
        } else {
            self.stray.get_or_insert(span);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sites(body: &str) -> Vec<(Role, Ordering)> {
        let calls = find(&format!("fn f() {{ {body} }}")).unwrap().calls;
        let sites = calls.iter().flat_map(|call| &call.sites);
        sites.map(|site| (site.role, site.ordering)).collect()
    }

    #[test]
    fn each_argument_has_its_role() {
        use {Ordering::*, Role::*};
        assert_eq!(sites("a.load(Relaxed); b.load(key);"), []);
        assert_eq!(
            sites("a.store(b.load(Ordering::Acquire), Release);"),
            [(Load, Acquire), (Store, Release)]
        );
        assert_eq!(
            sites("a.compare_exchange(1, 2, AcqRel, Acquire); a.fetch_update(Relaxed, SeqCst, f);"),
            [(Update, AcqRel), (Failure, Acquire), (Failure, SeqCst)]
        );
        assert_eq!(
            sites("atomic::fence(SeqCst); assert!(a.fetch_or(1, Release) == 0, \"Acquire\");"),
            [(Fence, SeqCst), (Update, Release)]
        );
    }

    #[test]
    fn code_for_tests_and_for_loom_is_left_out() {
        let found = find(
            "#[cfg(all(test, not(loom)))] mod faults;
             #[cfg(not(loom))] mod slabs;
             mod outer { #[cfg(loom)] mod inner; }
             #[cfg(loom)] impl A { fn f() { fence(SeqCst) } }
             #[cfg(any(test, unix))] fn g() { fence(Acquire) }",
        )
        .unwrap();
        assert_eq!(found.unshipped, ["faults", "outer/inner"]);
        assert_eq!(Vec::from_iter(found.calls.iter().map(|it| it.line)), [5]);
    }

    #[test]
    fn an_ordering_that_cannot_be_weakened_is_refused() {
        for source in [
            "\nconst ORDER: Ordering = Ordering::Acquire;",
            "\nfn f() { helper(Release) }",
            "\nfn f() { AtomicU8::load(&a, Acquire) }",
            "\nuse Ordering::SeqCst as Strong;",
            "\nmacro_rules! m { ($a:expr) => { $a.load(Acquire) } }",
        ] {
            let error = find(source).unwrap_err().to_string();
            assert!(error.starts_with("line 2: write this"), "{source}: {error}");
        }
    }
}
