//! Parses the API server's JSON directly into the model's types. The watched types allocate only
//! the fields that are named here, which keeps memory small in a cluster of thousands of objects.

mod inventory;
mod mounts;
mod node;
mod own;
mod pod;
#[cfg(test)]
mod released;
mod replacement;
pub mod resolver;
mod source;
mod storage;

use std::{borrow::Cow, collections::BTreeMap, fmt::Display, time::Duration};

use k8s_openapi::api::core::v1::NodeSelector;
use kube::{
    Resource,
    core::{DynamicResourceScope, ObjectMeta, Request},
};
use serde::{
    Deserialize, Deserializer,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_json::Result;

pub use self::replacement::Workload;
use crate::model::{Label, Labels, Name, Owner, Uid, Version};

/// A model type that is built from one kind of Kubernetes API object.
pub trait FromApiObject: Clone + std::fmt::Debug + Send + 'static {
    const GROUP: &str;
    const VERSION: &str = "v1";
    const PLURAL: &str;
    /// The number of objects in a page of a list. A whole page is in memory, in several copies.
    const PAGE_SIZE: u32 = 500;
    /// For how long a watch that has caught up is left unread, so that it is read in batches.
    const COLLECT_EVENTS_FOR: Option<Duration> = None;
    /// The annotations that this type reads. All others are skipped.
    type Annotations: DeserializeOwned + Default;
    type Spec: DeserializeOwned + Default;
    type Status: DeserializeOwned + Default;

    fn read(metadata: Metadata<Self::Annotations>, spec: Self::Spec, status: Self::Status) -> Result<Self>;

    fn request(namespace: Option<&str>) -> Request {
        Request::new(Decoded::<Self>::url_path(&(), namespace))
    }
}

/// Wraps a model type so that it can be deserialized and used with kube's watcher.
#[derive(Clone, Debug)]
pub struct Decoded<T> {
    meta: ObjectMeta,
    pub model: T,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata<A> {
    name: Name,
    generate_name: Option<IgnoredAny>,
    namespace: Name,
    uid: Uid,
    resource_version: String,
    generation: i64,
    labels: BTreeMap<String, String>,
    annotations: A,
    creation_timestamp: Option<Name>,
    deletion_timestamp: Option<String>,
    deletion_grace_period_seconds: Option<i64>,
    finalizers: Vec<String>,
    owner_references: Vec<OwnerReference>,
    managed_fields: Vec<ManagedFields>,
}

/// The fields that one writer has set. Only `spec.nodeName` is of interest.
#[derive(Default, Deserialize)]
#[serde(default)]
struct ManagedFields {
    #[serde(rename = "fieldsV1")]
    object: FieldSet,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct FieldSet {
    #[serde(rename = "f:spec")]
    spec: SpecFieldSet,
}

#[derive(Default, Deserialize)]
struct SpecFieldSet {
    #[serde(rename = "f:nodeName")]
    node_name: Option<Ignored>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct OwnerReference {
    api_version: Name,
    kind: Name,
    name: Name,
    uid: Uid,
    controller: bool,
}

/// Stands in for a part of an object that is not needed.
#[derive(Default, Deserialize)]
pub struct Ignored {}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: String,
    status: String,
    reason: String,
}

impl<A> Metadata<A> {
    fn version(&self) -> Version {
        Version(self.resource_version.parse().unwrap_or_default())
    }

    fn labels(&self) -> Labels {
        self.labels.iter().collect()
    }

    fn controller(&self) -> Option<Owner> {
        let OwnerReference { api_version, kind, name, uid, .. } =
            self.owner_references.iter().find(|owner| owner.controller)?;
        Some(Owner {
            api_version: api_version.clone(),
            kind: kind.clone(),
            name: name.clone(),
            uid: uid.clone(),
        })
    }
}

impl<'de, T: FromApiObject> Deserialize<'de> for Decoded<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(bound = "")]
        struct Object<T: FromApiObject> {
            metadata: Metadata<T::Annotations>,
            spec: Option<T::Spec>,
            status: Option<T::Status>,
        }
        let Object::<T> { metadata, spec, status } = Object::deserialize(deserializer)?;
        let resource_version = Some(metadata.resource_version.clone());
        let (namespace, name) = (metadata.namespace.clone(), metadata.name.clone());
        let model = T::read(metadata, spec.unwrap_or_default(), status.unwrap_or_default())
            .map_err(|error| serde::de::Error::custom(unreadable(T::PLURAL, &namespace, &name, error)))?;
        Ok(Self { meta: ObjectMeta { resource_version, ..ObjectMeta::default() }, model })
    }
}

impl<T: FromApiObject> Resource for Decoded<T> {
    type DynamicType = ();
    type Scope = DynamicResourceScope;

    fn kind((): &()) -> Cow<'_, str> {
        T::PLURAL.into()
    }

    fn group((): &()) -> Cow<'_, str> {
        T::GROUP.into()
    }

    fn version((): &()) -> Cow<'_, str> {
        T::VERSION.into()
    }

    fn plural((): &()) -> Cow<'_, str> {
        T::PLURAL.into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.meta
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.meta
    }
}

/// Says which object could not be parsed, and why.
pub fn unreadable(plural: &str, namespace: &str, name: &str, error: impl Display) -> String {
    format!("{plural} {}: {error}", qualified(namespace, name).trim_start_matches('/'))
}

fn qualified(namespace: &str, name: &str) -> Name {
    format!("{namespace}/{name}").into()
}

/// Any value but "false" excludes, because ignoring "True" or "yes" would delete pods.
fn is_exclusion(value: &str) -> bool {
    !value.eq_ignore_ascii_case("false")
}

/// Returns the labels that every term of a required node affinity asks for. Zones and regions are
/// left out, because they pin nothing to one node.
fn required_labels(affinity: Option<&NodeSelector>) -> Vec<Label> {
    let per_term = affinity.into_iter().flat_map(|it| &it.node_selector_terms).map(|term| {
        let requirements = term.match_expressions.iter().chain(&term.match_fields).flatten();
        let labels = requirements.filter_map(|it| match (&*it.operator, it.values.as_deref()) {
            ("In", Some([only])) => Some(Label::new(&it.key, only)),
            _ => None,
        });
        labels.filter(|label| !label.is_zone_or_region()).collect::<Vec<_>>()
    });
    let common = per_term.reduce(|common, term| common.into_iter().filter(|it| term.contains(it)).collect());
    common.unwrap_or_default()
}

#[cfg(test)]
pub fn read<T: FromApiObject>(object: serde_json::Value) -> T {
    serde_json::from_value::<Decoded<T>>(object).unwrap().model
}
