// Runs the training operator's reconcilers and webhooks. Their own main program listens on every
// interface and waits for a certificate at a fixed path, and a sandbox can allow neither.
package main

import (
	"flag"
	"log"

	kubeflow "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
	"github.com/kubeflow/training-operator/pkg/config"
	"github.com/kubeflow/training-operator/pkg/controller.v1/common"
	"github.com/kubeflow/training-operator/pkg/controller.v1/jax"
	paddle "github.com/kubeflow/training-operator/pkg/controller.v1/paddlepaddle"
	"github.com/kubeflow/training-operator/pkg/controller.v1/pytorch"
	"github.com/kubeflow/training-operator/pkg/controller.v1/tensorflow"
	"github.com/kubeflow/training-operator/pkg/controller.v1/xgboost"
	"github.com/kubeflow/training-operator/pkg/webhooks"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/util/flowcontrol"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	coscheduling "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"
	volcano "volcano.sh/apis/pkg/apis/scheduling/v1beta1"
)

const workers = 4

func main() {
	serving := webhook.Options{Host: "127.0.0.1"}
	flag.IntVar(&serving.Port, "webhook-port", 0, "loopback port of the webhook")
	flag.StringVar(&serving.CertDir, "cert-dir", "", "folder that holds tls.crt and tls.key")
	// The defaults are those of their own main program.
	qps := flag.Int("kube-api-qps", 20, "requests a second")
	burst := flag.Int("kube-api-burst", 30, "requests at once")
	allKinds := flag.Bool("all-kinds", false, "serve TFJob, XGBoostJob, JAXJob and PaddleJob too")
	flag.Parse()
	ctrl.SetLogger(zap.New())

	config.Config.PyTorchInitContainerImage = config.PyTorchInitContainerImageDefault
	config.Config.PyTorchInitContainerMaxTries = config.PyTorchInitContainerMaxTriesDefault
	must(kubeflow.AddToScheme(scheme.Scheme))
	// The reconciler watches either kind of PodGroup wherever its CRD is installed.
	must(coscheduling.AddToScheme(scheme.Scheme))
	must(volcano.AddToScheme(scheme.Scheme))

	connection := ctrl.GetConfigOrDie()
	connection.RateLimiter = flowcontrol.NewTokenBucketRateLimiter(float32(*qps), *burst)
	manager, err := ctrl.NewManager(connection, ctrl.Options{
		Metrics:       metrics.Options{BindAddress: "0"},
		WebhookServer: webhook.NewServer(serving),
	})
	must(err)
	noGangs := common.GenNonGangSchedulerSetupFunc()
	must(pytorch.NewReconciler(manager, noGangs).SetupWithManager(manager, workers))
	if *allKinds {
		must(tensorflow.NewReconciler(manager, noGangs).SetupWithManager(manager, workers))
		must(xgboost.NewReconciler(manager, noGangs).SetupWithManager(manager, workers))
		must(jax.NewReconciler(manager, noGangs).SetupWithManager(manager, workers))
		must(paddle.NewReconciler(manager, noGangs).SetupWithManager(manager, workers))
	}
	for _, setUp := range webhooks.SupportedSchemeWebhook {
		must(setUp(manager))
	}
	must(manager.Start(ctrl.SetupSignalHandler()))
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
