{
 "env": {
  "id": "Pendulum-v1"
 },
 "agent": {
  "type": "custom",
  "factory": "td3:make_agent"
 }
}
