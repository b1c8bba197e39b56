package kube

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	podsExplained   = 3
	eventsExplained = 5
)

// explain describes a workload's unready pods with their latest events, as far as the API will tell.
func (c *Client) explain(ctx context.Context, w Workload) string {
	if !w.Exists() {
		return ""
	}
	pods, err := c.typed.CoreV1().Pods(w.Namespace).List(ctx, metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(w.selector)})
	if err != nil {
		return ""
	}
	unready := slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return podReady(&pod) })
	if len(unready) == 0 {
		// No pod could be created; the controller says why.
		return c.events(ctx, w.Namespace, "reason=FailedCreate")
	}
	var text strings.Builder
	for _, pod := range unready[:min(len(unready), podsExplained)] {
		fmt.Fprintf(&text, "\n  pod %s: %s%s", pod.Name, podTrouble(&pod), c.events(ctx, pod.Namespace, "involvedObject.uid="+string(pod.UID)))
	}
	return text.String()
}

func (c *Client) events(ctx context.Context, namespace, fields string) string {
	list, err := c.typed.CoreV1().Events(namespace).List(ctx, metav1.ListOptions{FieldSelector: fields})
	if err != nil {
		return ""
	}
	slices.SortStableFunc(list.Items, func(a, b corev1.Event) int { return a.LastTimestamp.Compare(b.LastTimestamp.Time) })
	var text strings.Builder
	for _, event := range list.Items[max(len(list.Items)-eventsExplained, 0):] {
		fmt.Fprintf(&text, "\n    %s: %s", event.Reason, event.Message)
	}
	return text.String()
}

func podReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

func podTrouble(pod *corev1.Pod) string {
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if waiting := status.State.Waiting; waiting != nil {
			return strings.TrimSpace(waiting.Reason + " " + waiting.Message)
		}
	}
	return string(pod.Status.Phase)
}
