// Adds 201 users to users.db with GORM, and prints the IDs of all that it holds.
package main

import (
	"fmt"
	"log"
	"os"
	"strings"

	"gorm.io/driver/sqlite"
	"gorm.io/gorm"
	"nivis.internal/nivis"
)

var ids *nivis.Numbers // client.Snowflake("snowflake")

// Model gives an ID to each row of the types that embed it.
type Model struct {
	ID int64 `gorm:"primaryKey;autoIncrement:false" json:"id,string"`
}

func (m *Model) BeforeCreate(tx *gorm.DB) (err error) {
	if m.ID == 0 {
		m.ID, err = ids.NextID(tx.Statement.Context)
	}
	return err
}

type User struct {
	Model
	Name string
}

func main() {
	client, err := nivis.Connect(strings.Split(os.Getenv("NIVIS_SERVERS"), ","), nivis.Options{})
	check(err)
	defer client.Close()
	ids = client.Snowflake("snowflake")

	db, err := gorm.Open(sqlite.Open("users.db"))
	check(err)
	check(db.AutoMigrate(&User{}))
	check(db.Create(&User{Name: "first"}).Error)
	check(db.CreateInBatches(make([]User, 200), 50).Error)

	var users []User
	check(db.Find(&users).Error)
	for _, user := range users {
		fmt.Println(user.ID)
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
