package podsecurity_test

import (
	"errors"
	"os"
	"reflect"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/node/admission"
	"github.com/certwright/certwright/test/lab"
)

func TestKubeadmsOwnManifestGainsAFlagAndAMountAndNothingElse(t *testing.T) {
	l := lab.New(t)
	const manifest = "kubernetes/manifests/kube-apiserver.yaml"
	if err := os.MkdirAll(l.Path("dry-run"), 0o700); err != nil {
		t.Fatal(err)
	}
	// The address is only written into the manifest; kubeadm refuses a loopback one.
	l.Kubeadm(lab.Kube124, "init", "phase", "control-plane", "apiserver", "--dry-run",
		"--kubernetes-version=v"+lab.Kube124, "--apiserver-advertise-address=192.0.2.1").OK()
	generated := l.Snapshot(l.Path("dry-run"))
	l.WriteFile(manifest, generated[generated.Files()[0]].Content)

	var want, got corev1.Pod
	edits, err := admission.Plan(admission.Server{Dir: l.Path("kubernetes"), Manifest: l.Path(manifest)}, wire.AdmissionDefault{Level: "baseline", Minor: 24})
	err = errors.Join(err, yaml.UnmarshalStrict([]byte(l.ReadFile(manifest)), &want))
	for _, e := range edits {
		l.WriteFile(e.Path, string(e.Data))
	}
	if err := errors.Join(err, yaml.UnmarshalStrict([]byte(l.ReadFile(manifest)), &got)); err != nil {
		t.Fatal(err)
	}

	folder, c := l.Path("kubernetes/certwright-admission"), &want.Spec.Containers[0]
	c.Command = append(c.Command, "--admission-control-config-file="+folder+"/admission.yaml")
	c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: "certwright-admission", MountPath: folder, ReadOnly: true})
	source := corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: folder, Type: new(corev1.HostPathDirectoryOrCreate)}}
	want.Spec.Volumes = append(want.Spec.Volumes, corev1.Volume{Name: "certwright-admission", VolumeSource: source})
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got\n%s", l.ReadFile(manifest))
	}
}
