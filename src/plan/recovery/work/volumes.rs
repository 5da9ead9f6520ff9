//! How far each attachment of a dead node has got. Kubernetes detaches a volume by itself once the
//! node is tainted and the pod is gone, so we delete an attachment only if that does not happen.

use std::borrow::Cow;
use std::collections::BTreeSet;

use super::{Remaining, Work};
use crate::api::{VolumeFate, Warning, WarningReason};
use crate::model::{Attachment, Moment, Pod};
use crate::plan::assess::pods::treatment;
use crate::plan::assess::volumes::Usage;
use crate::plan::{Attempts, Cache, NodeInfo, Step, StepKind, Target, VolumeReport};

/// Adds each attachment's next step to the work, and returns the volumes' reports.
pub fn add_to(work: &mut Work, info: &NodeInfo, attempts: &Attempts) -> Vec<VolumeReport> {
    let recorded = info.node.checkpoint().map_or(&[][..], |checkpoint| &checkpoint.volumes);
    let used = Usage::of(info, info.each_pod()).with_possible_volumes(info);
    let stays = |pod: &&Pod| {
        !treatment(info, pod).deletes() || work.memory.arrivals.reason_to_leave(info, pod).is_some()
    };
    let kept = Usage::of(info, info.each_pod().filter(stays));
    let was_unused = std::mem::take(&mut work.memory.unused_since);

    let (mut reports, mut present) = (Vec::new(), BTreeSet::new());
    for attachment in info.cache.attachments_on(&info.node.name) {
        present.insert(&attachment.uid);
        let (fate, note): (_, Cow<str>) = if let Some(error) = &attachment.detach_error {
            work.remaining.push(Remaining::FailingDetach);
            work.warnings.extend(attached_elsewhere(info.cache, attachment));
            (VolumeFate::DetachFailing, error.to_string().into())
        } else if attachment.detaching {
            work.remaining.push(Remaining::Detach);
            (VolumeFate::Detaching, "".into())
        } else if used.may_use(attachment) {
            work.remaining.extend((!kept.explains(attachment)).then_some(Remaining::Detach));
            (VolumeFate::InUse, "A pod on the node may still use it.".into())
        } else {
            work.remaining.push(Remaining::Detach);
            if info.volumes_can_detach() {
                let since = was_unused.get(&attachment.uid).copied().unwrap_or(info.timer.now());
                work.memory.unused_since.insert(attachment.uid.clone(), since);
                work.after_taint.extend(delete_if_overdue(info, attachment, since));
            }
            let error = attempts.error_on(StepKind::DeleteAttachment, &attachment.uid);
            (VolumeFate::Detaching, error.unwrap_or_default().to_owned().into())
        };
        reports.push(VolumeReport { name: attachment.volume_name().clone(), fate, note });
    }

    for volume in recorded.iter().filter(|volume| !present.contains(&volume.attachment)) {
        let by_us = attempts.has_done_to(StepKind::DeleteAttachment, &volume.attachment);
        let fate = if by_us { VolumeFate::AttachmentDeleted } else { VolumeFate::Detached };
        reports.push(VolumeReport { name: volume.name.clone(), fate, note: "".into() });
    }
    reports
}

fn delete_if_overdue(info: &NodeInfo, attachment: &Attachment, unused_since: Moment) -> Option<Step> {
    // Kubernetes sees no taint on a Node that is gone, so it would wait six minutes for a dead kubelet to unmount.
    let waits_in_vain = info.cached.deleted.is_some_and(|deleted| deleted.was_silent);
    let wait = info.policy?.spec.volumes.delete_attachments_after.0;
    let is_overdue = waits_in_vain || info.timer.has_reached(unused_since + wait);
    is_overdue.then(|| Step::DeleteAttachment(Target::new(&attachment.name, &attachment.uid)))
}

/// After a failed detach, Kubernetes attaches even a ReadWriteOnce volume to the next node.
fn attached_elsewhere(cache: &Cache, stuck: &Attachment) -> Option<Warning> {
    let (volume, node) = (stuck.volume.as_ref()?, &stuck.node);
    let is_other = |it: &&Attachment| it.attached && it.volume == stuck.volume && it.node != *node;
    let other = &cache.attachments.values().find(is_other)?.node;
    let message = format!(
        "Volume {volume} failed to detach from {node} and is attached to {other} too. Keep {node} off until that is fixed."
    );
    Some(Warning { reason: WarningReason::AttachedTwice, message })
}
