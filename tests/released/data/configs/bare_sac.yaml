{
 "env": {
  "id": "Pendulum-v1"
 },
 "agent": {
  "type": "sac"
 }
}
