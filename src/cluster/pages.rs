//! Lists one page of the objects that the condition `Protected` is worked out from.

use kube::{api::ListParams, core::ObjectList};

use crate::{
    client::{ApiError, Cluster, Decoded, FromApiObject},
    plan::Sample,
    report::{Listed, Listing, Page},
};

/// A page is in memory in several copies, and nothing waits for it. So pages are small.
const PAGE_SIZE: u32 = 100;

impl Cluster {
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
}
