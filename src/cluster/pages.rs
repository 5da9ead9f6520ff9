//! Lists that are read a page at a time, so that a large cluster is never in memory at once.

use kube::api::ListParams;
use kube::core::{ObjectList, Request};
use serde_json::Value;

use crate::client::{ApiError, Cluster, Decoded, FromApiObject};
use crate::plan::Sample;
use crate::report::{Listed, Listing, Page};

/// A page is in memory in several copies, and nothing waits for it. So pages are small.
const PAGE_SIZE: u32 = 100;

/// A person waits for a command's lists, and each page is a round trip.
const PAGE_SIZE_FOR_A_COMMAND: u32 = 500;

impl Cluster {
    /// Passes each object of a list to `take`.
    pub(super) async fn each<T: FromApiObject>(
        &self,
        namespace: Option<&str>,
        which: ListParams,
        mut take: impl FnMut(T),
    ) -> Result<(), ApiError> {
        let mut which = which.limit(PAGE_SIZE_FOR_A_COMMAND);
        loop {
            let page: ObjectList<Decoded<T>> = self.call(T::request(namespace).list(&which)).await?;
            page.items.into_iter().for_each(|item| take(item.model));
            match page.metadata.continue_.filter(|token| !token.is_empty()) {
                Some(token) => which = which.continue_token(&token),
                None => return Ok(()),
            }
        }
    }

    /// One page of the objects that the condition `Protected` is worked out from.
    pub async fn list_page(&self, listing: &Listing) -> Result<Page, ApiError> {
        let mut items = Sample::default();
        let token = match listing.of {
            Listed::Attachments => self.fill(&mut items.attachments, &listing.token).await?,
            Listed::Volumes => self.fill(&mut items.volumes, &listing.token).await?,
            Listed::Namespaces => self.fill(&mut items.namespaces, &listing.token).await?,
            Listed::Pods => self.fill(&mut items.pods, &listing.token).await?,
        };
        Ok(Page { items, token })
    }

    /// Returns the token of the next page.
    async fn fill<T: FromApiObject>(&self, items: &mut Vec<T>, token: &str) -> Result<String, ApiError> {
        let mut which = ListParams::default().limit(PAGE_SIZE);
        which.continue_token = (!token.is_empty()).then(|| token.to_owned());
        let page: ObjectList<Decoded<T>> = self.call(T::request(None).list(&which)).await?;
        items.extend(page.items.into_iter().map(|item| item.model));
        Ok(page.metadata.continue_.unwrap_or_default())
    }

    /// Collects what `pick` finds in each object of a list. A few fields are less code without their types.
    pub(super) async fn pick<T, I: IntoIterator<Item = T>>(
        &self,
        path: &str,
        which: ListParams,
        pick: impl Fn(&Value) -> I,
    ) -> Result<Vec<T>, ApiError> {
        let (mut which, mut picked) = (which.limit(PAGE_SIZE_FOR_A_COMMAND), Vec::new());
        loop {
            let page: Value = self.call(Request::new(path).list(&which)).await?;
            picked.extend(items(&page["items"]).flat_map(&pick));
            match text(&page["metadata"]["continue"]) {
                "" => return Ok(picked),
                token => which = which.continue_token(token),
            }
        }
    }
}

pub(super) fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub(super) fn has_any(list: &Value, wanted: &[&str]) -> bool {
    items(list).any(|item| wanted.iter().any(|it| item == it))
}

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
