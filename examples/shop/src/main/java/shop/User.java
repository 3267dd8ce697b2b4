package shop;

import com.baomidou.mybatisplus.annotation.IdType;
import com.baomidou.mybatisplus.annotation.TableId;
import com.baomidou.mybatisplus.annotation.TableName;
import com.baomidou.mybatisplus.core.mapper.BaseMapper;
import org.apache.ibatis.annotations.Mapper;

/** An entity that knows nothing of nivis, and still gets its Snowflake ID from it. */
@TableName("users")
public class User {
  @TableId(type = IdType.ASSIGN_ID)
  public Long id;

  public String name;

  @Mapper
  public interface Table extends BaseMapper<User> {}
}
