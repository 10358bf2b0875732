apiVersion: v1
kind: Service
metadata:
  name: webhook-service
  namespace: system
spec:
  selector:
    control-plane: controller-manager
  ports:
  - name: webhooks
    port: 443
    protocol: TCP
    targetPort: 9443
  - name: agents
    port: 9444
    protocol: TCP
    targetPort: 9444
