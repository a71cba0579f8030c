//! Reads what placement needs. Only the commands do.

use futures::FutureExt;
use k8s_openapi::api::core::v1;
use kube::api::ListParams;
use serde::Deserialize;

use super::{
    api::Api,
    error::ApiError,
    read::{Decoder, SlimObject, decode_as},
};
use crate::{
    model::workload::WorkloadKind,
    scheduling::{
        ClaimInfo, Inventory, InventoryPart, NamespaceInfo, NodeCapacity, PodInfo, TemplateInfo,
        VolumeInfo,
        wire::{NodeMessage, PodMessage},
    },
};

impl SlimObject for PodInfo {
    type Full = v1::Pod;

    const FROM_PROTOBUF: Option<Decoder<Self>> = Some(decode_as::<PodMessage, Self>);
}

impl SlimObject for NodeCapacity {
    type Full = v1::Node;

    const FROM_PROTOBUF: Option<Decoder<Self>> = Some(decode_as::<NodeMessage, Self>);
}

impl SlimObject for ClaimInfo {
    type Full = v1::PersistentVolumeClaim;
}

impl SlimObject for VolumeInfo {
    type Full = v1::PersistentVolume;
}

impl SlimObject for NamespaceInfo {
    type Full = v1::Namespace;
}

#[derive(Deserialize)]
struct AutoscalerStatus {}

impl SlimObject for AutoscalerStatus {
    type Full = v1::ConfigMap;
}

impl Api {
    /// As [`Self::inventory`], but it is under way before it is awaited. Dropping it stops the reads.
    pub fn start_inventory(&self) -> impl Future<Output = Inventory> + use<> {
        let api = self.clone();
        let (reads, inventory) = async move { api.inventory().await }.remote_handle();
        tokio::spawn(reads);
        inventory
    }

    /// It never fails: what can't be read is noted in the inventory.
    pub async fn inventory(&self) -> Inventory {
        let (mut inventory, cached) = (Inventory::default(), ListParams::default().match_any());
        let (pods_read, nodes, claims, volumes, namespaces, autoscaler) = tokio::join!(
            self.list_each(None, &cached, |pod| inventory.add_pod(pod)),
            self.list_cached(None),
            self.list_cached(None),
            self.list_cached(None),
            self.list_cached(None),
            self.get::<AutoscalerStatus>(Some("kube-system"), "cluster-autoscaler-status"),
        );
        inventory.is_live = true;
        inventory.has_autoscaler_status = matches!(autoscaler, Ok(Some(_)));
        if let Err(error) = pods_read {
            (inventory.unread).insert(InventoryPart::Pods, error.to_string());
        }
        let it = &mut inventory;
        add(it, InventoryPart::Nodes, nodes, Inventory::add_node);
        add(it, InventoryPart::Claims, claims, Inventory::add_claim);
        add(it, InventoryPart::Volumes, volumes, Inventory::add_volume);
        add(
            it,
            InventoryPart::Namespaces,
            namespaces,
            Inventory::add_namespace,
        );
        inventory
    }

    /// What a pod needs, or with a kind, what a workload's pods do. `None` if there is no such object.
    pub async fn pod_info(
        &self,
        kind: Option<WorkloadKind>,
        namespace: &str,
        name: &str,
    ) -> Result<Option<PodInfo>, ApiError> {
        let Some(kind) = kind else {
            return self.get(Some(namespace), name).await;
        };
        let template: Option<TemplateInfo> = self.workload_as(kind, namespace, name).await?;
        Ok(template.map(|it| it.0))
    }
}

fn add<T>(
    inventory: &mut Inventory,
    part: InventoryPart,
    list: Result<Vec<T>, ApiError>,
    add_one: fn(&mut Inventory, T),
) {
    match list {
        Ok(objects) => objects.into_iter().for_each(|it| add_one(inventory, it)),
        Err(error) => drop(inventory.unread.insert(part, error.to_string())),
    }
}
