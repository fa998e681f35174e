{
 "env": {
  "id": "CartPole-v1"
 },
 "agent": {
  "type": "ppo"
 }
}
