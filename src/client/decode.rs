//! Parses the API server's JSON directly into the model's types. Each type allocates only the fields
//! that it names, which keeps memory small in a cluster of thousands of objects.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::time::Duration;

use kube::Resource;
use kube::core::{DynamicResourceScope, ObjectMeta, Request};
use serde::de::{DeserializeOwned, Error as _, IgnoredAny};
use serde::{Deserialize, Deserializer};
use serde_json::Result;

use crate::model::{Labels, Name, Owner, Uid, Version};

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
    pub name: Name,
    pub generate_name: Option<IgnoredAny>,
    pub namespace: Name,
    pub uid: Uid,
    resource_version: String,
    pub generation: i64,
    pub labels: BTreeMap<String, String>,
    pub annotations: A,
    pub creation_timestamp: Option<Name>,
    pub deletion_timestamp: Option<String>,
    pub deletion_grace_period_seconds: Option<i64>,
    pub finalizers: Vec<String>,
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
    #[serde(flatten)]
    owner: Owner,
    controller: bool,
}

/// Stands in for a part of an object that is not needed.
#[derive(Default, Deserialize)]
pub struct Ignored {}

impl<A> Metadata<A> {
    pub fn version(&self) -> Version {
        Version(self.resource_version.parse().unwrap_or_default())
    }

    pub fn labels(&self) -> Labels {
        self.labels.iter().collect()
    }

    /// A binding has no field manager, so this tells a pod's creator from its scheduler.
    pub fn has_writer_of_node_name(&self) -> bool {
        self.managed_fields.iter().any(|it| it.object.spec.node_name.is_some())
    }

    pub fn controller(&self) -> Option<Owner> {
        self.owner_references.iter().find(|it| it.controller).map(|it| it.owner.clone())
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
        let name = qualified(&metadata.namespace, &metadata.name);
        let model =
            T::read(metadata, spec.unwrap_or_default(), status.unwrap_or_default()).map_err(|error| {
                D::Error::custom(format!("{} {}: {error}", T::PLURAL, name.trim_start_matches('/')))
            })?;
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

pub fn qualified(namespace: &str, name: &str) -> Name {
    format!("{namespace}/{name}").into()
}
